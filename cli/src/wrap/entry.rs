//! One server's entry in an MCP client's configuration.

use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstInputValue, CstObject};
use toolgate_gateway::CommandHint;

use super::package::find_floating_package;
use super::status::{UnprotectedReason, WrapStatus};

/// Header values are passed in environment variables, because other users can read a command line.
const HEADER_VARIABLE_PREFIX: &str = "TOOLGATE_HEADER_";

/// The flags that select the store of a wrapped server.
pub struct StoreFlags {
    pub manifest: Option<PathBuf>,
    pub state_directory: Option<PathBuf>,
}

/// A handle to the entry's object in the syntax tree. Edits through `&self` change that tree.
pub(super) struct ServerEntry(pub CstObject);

impl ServerEntry {
    /// Rewrites the entry to start `toolgate run --name NAME`, with the program and flags of
    /// `toolgate`.
    pub(super) fn wrap(&self, name: &str, toolgate: &CommandHint) -> WrapStatus {
        if self.toolgate_arguments().is_some() {
            return self.update_toolgate_command(toolgate);
        }
        let upstream_arguments = match self.extract_upstream_arguments() {
            Ok(arguments) => arguments,
            Err(reason) => return WrapStatus::Unprotected(reason),
        };
        let mut new_arguments = vec!["run".to_owned()];
        if name.starts_with('-') {
            new_arguments.push(format!("--name={name}"));
        } else {
            new_arguments.extend(["--name".into(), name.into()]);
        }
        new_arguments.extend_from_slice(&toolgate.flags);
        new_arguments.extend(upstream_arguments);

        set_string(&self.0, "command", &toolgate.program);
        let args_array = self.0.array_value_or_set("args");
        for (index, argument) in new_arguments.into_iter().enumerate() {
            args_array.insert(index, argument.into());
        }
        WrapStatus::Wrapped
    }

    /// Returns the arguments of `toolgate run` that identify the server, converting a remote entry
    /// to stdio. On error, the entry is unchanged.
    fn extract_upstream_arguments(&self) -> Result<Vec<String>, UnprotectedReason> {
        let Some(command) = get_string(&self.0, "command") else {
            let url = get_string(&self.0, "url").ok_or(UnprotectedReason::MissingCommandAndUrl)?;
            return self.convert_to_stdio(url);
        };
        if self.0.get("args").is_some() && self.0.array_value("args").is_none() {
            return Err(UnprotectedReason::ArgsNotArray);
        }
        if command.contains(' ') && !command.starts_with(['/', '$']) {
            return Err(UnprotectedReason::ArgumentsInCommand);
        }
        Ok(vec!["--".into(), command])
    }

    /// Sets the flags of `toolgate` in a wrapped entry, and replaces a program that does not exist.
    fn update_toolgate_command(&self, toolgate: &CommandHint) -> WrapStatus {
        let old_command_line = self.command_line();
        let is_program_missing = get_string(&self.0, "command")
            .is_some_and(|path| path.starts_with('/') && !Path::new(&path).exists());
        if is_program_missing {
            set_string(&self.0, "command", &toolgate.program);
        }
        for [flag, value] in toolgate.flags.as_chunks().0 {
            self.set_toolgate_flag(flag, value);
        }
        if self.command_line() == old_command_line {
            WrapStatus::AlreadyWrapped
        } else {
            WrapStatus::Updated
        }
    }

    /// Sets `--name` to `new_name` if the entry is wrapped as `old_name`, and returns whether the
    /// name was replaced.
    pub(super) fn replace_name(&self, old_name: &str, new_name: &str) -> bool {
        let arguments = self.get_toolgate_flags();
        let has_old_name = find_flag_values(&arguments, "--name").any(|name| name == old_name);
        if has_old_name {
            self.set_toolgate_flag("--name", new_name);
        }
        has_old_name
    }

    /// Returns the `--manifest` and `--state-dir` of a wrapped entry.
    pub(super) fn get_store_flags(&self) -> StoreFlags {
        let arguments = self.get_toolgate_flags();
        let find_path = |flag| find_flag_values(&arguments, flag).next().map(PathBuf::from);
        StoreFlags { manifest: find_path("--manifest"), state_directory: find_path("--state-dir") }
    }

    /// Returns the arguments before `--` if the entry is wrapped, and otherwise an empty list.
    fn get_toolgate_flags(&self) -> Vec<String> {
        let mut arguments = self.toolgate_arguments().unwrap_or_default();
        if let Some(separator_index) = find_separator(&arguments) {
            arguments.truncate(separator_index);
        }
        arguments
    }

    /// Replaces or appends `flag` among the arguments before `--`.
    fn set_toolgate_flag(&self, flag: &str, value: &str) {
        let args_array = self.0.array_value_or_set("args");
        let arguments = self.get_toolgate_flags();
        let Some(flag_index) = arguments.iter().position(|argument| argument == flag) else {
            args_array.insert(arguments.len(), flag.into());
            args_array.insert(arguments.len() + 1, value.into());
            return;
        };
        let value_index = flag_index + 1;
        if arguments.get(value_index).is_none_or(|old_value| old_value != value) {
            args_array.insert(value_index, value.into());
            if let Some(old_value) = args_array.elements().into_iter().nth(value_index + 1) {
                old_value.remove();
            }
        }
    }

    /// Converts a remote entry to a stdio entry, and returns the `--url` and `--header` arguments.
    fn convert_to_stdio(&self, url: String) -> Result<Vec<String>, UnprotectedReason> {
        if get_string(&self.0, "type").as_deref() == Some("sse")
            || url.trim_end_matches('/').ends_with("/sse")
        {
            return Err(UnprotectedReason::SseTransport);
        }
        let headers =
            self.0.object_value("headers").map_or_default(|headers| list_string_members(&headers));
        let has_credential = headers.iter().any(|(name, _)| is_credential_header(name));
        let has_login_settings =
            ["oauth", "auth", "headersHelper"].iter().any(|key| self.0.get(key).is_some());
        if has_login_settings || !(has_credential || is_loopback_url(&url)) {
            return Err(UnprotectedReason::ClientOAuth);
        }
        let mut arguments = vec!["--url".into(), url];
        for (index, (name, value)) in headers.iter().enumerate() {
            let variable = format!("{HEADER_VARIABLE_PREFIX}{}", index + 1);
            set_string(&self.0.object_value_or_set("env"), &variable, value);
            arguments.extend(["--header".into(), format!("{name}={variable}")]);
        }
        remove_member(&self.0, "url");
        remove_member(&self.0, "headers");
        self.replace_transport_type("stdio");
        Ok(arguments)
    }

    /// Reverses [`wrap`](Self::wrap).
    pub(super) fn unwrap(&self) -> WrapStatus {
        let Some(arguments) = self.toolgate_arguments() else { return WrapStatus::NotWrapped };
        if let Some(separator_index) = find_separator(&arguments) {
            let program_index = separator_index + 1;
            if let Some(program) = arguments.get(program_index) {
                set_string(&self.0, "command", program);
            }
            let elements = self.0.array_value_or_set("args").elements();
            for element in elements.into_iter().take(program_index + 1) {
                element.remove();
            }
        } else if let Some(url) = find_flag_values(&arguments, "--url").next() {
            self.convert_to_http(url, &arguments);
        }
        WrapStatus::Unwrapped
    }

    /// Reverses [`convert_to_stdio`](Self::convert_to_stdio), restoring the headers in `arguments`.
    fn convert_to_http(&self, url: &str, arguments: &[String]) {
        let env = self.0.object_value_or_set("env");
        set_string(&self.0, "url", url);
        for header in find_flag_values(arguments, "--header") {
            let Some((name, variable)) = header.split_once('=') else { continue };
            let value = get_string(&env, variable).unwrap_or_else(|| format!("${{{variable}}}"));
            set_string(&self.0.object_value_or_set("headers"), name, &value);
            remove_member(&env, variable);
        }
        remove_member(&self.0, "command");
        remove_member(&self.0, "args");
        if env.properties().is_empty() {
            remove_member(&self.0, "env");
        }
        self.replace_transport_type("http");
    }

    /// Returns the package or image that the server's command fetches without an exact version.
    pub(super) fn find_floating_package(&self) -> Option<String> {
        let command_line = self.command_line();
        let program_index = match self.toolgate_arguments() {
            Some(_) => find_separator(&command_line)? + 1,
            None => 0,
        };
        find_floating_package(command_line.get(program_index..)?).map(String::from)
    }

    /// Returns `command` followed by `args`, with an empty string for each non-string argument.
    fn command_line(&self) -> Vec<String> {
        let elements = self.0.array_value("args").map_or_default(|array| array.elements());
        let mut command_line = Vec::new();
        if let Some(program) = get_string(&self.0, "command") {
            command_line.push(program);
        }
        for element in elements {
            let argument = element.as_string_lit().and_then(|literal| literal.decoded_value().ok());
            command_line.push(argument.unwrap_or_default());
        }
        command_line
    }

    /// Returns `args` if the entry starts `toolgate run`.
    fn toolgate_arguments(&self) -> Option<Vec<String>> {
        let command_line = self.command_line();
        let (program, arguments) = command_line.split_first()?;
        let is_toolgate = Path::new(program).file_name()?.to_str()?.starts_with("toolgate");
        (is_toolgate && arguments.iter().any(|argument| argument == "run"))
            .then(|| arguments.into())
    }

    /// Sets `type` to `transport`, only if the entry has that key.
    fn replace_transport_type(&self, transport: &str) {
        if let Some(property) = self.0.get("type") {
            property.set_value(transport.into());
        }
    }
}

/// Returns the index of the first `--`.
fn find_separator(arguments: &[String]) -> Option<usize> {
    arguments.iter().position(|argument| argument == "--")
}

fn find_flag_values<'a>(arguments: &'a [String], flag: &str) -> impl Iterator<Item = &'a String> {
    arguments.array_windows().filter_map(move |[name, value]| (name == flag).then_some(value))
}

fn is_credential_header(name: &str) -> bool {
    let name = name.to_lowercase();
    ["auth", "key", "token"].iter().any(|keyword| name.contains(keyword))
}

fn is_loopback_url(url: &str) -> bool {
    let Some((_, address)) = url.split_once("://") else { return false };
    ["localhost", "127.0.0.1", "[::1]"]
        .iter()
        .any(|host| address.strip_prefix(host).is_some_and(|suffix| suffix.starts_with([':', '/'])))
}

fn get_string(object: &CstObject, key: &str) -> Option<String> {
    object.get(key)?.value()?.as_string_lit()?.decoded_value().ok()
}

/// Returns the key and value of each member of `object` whose value is a string.
fn list_string_members(object: &CstObject) -> Vec<(String, String)> {
    let keys = object.properties().into_iter().filter_map(|property| property.decoded_name());
    keys.filter_map(|key| get_string(object, &key).map(|value| (key, value))).collect()
}

fn set_string(object: &CstObject, key: &str, value: &str) {
    match object.get(key) {
        Some(property) => property.set_value(CstInputValue::from(value)),
        None => _ = object.append(key, value.into()),
    }
}

fn remove_member(object: &CstObject, key: &str) {
    if let Some(property) = object.get(key) {
        property.remove();
    }
}
