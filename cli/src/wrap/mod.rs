//! Edits that add Toolgate to an MCP client's configuration or remove it, preserving comments and
//! formatting.

mod entry;
mod package;
mod project;
mod status;

use anyhow::{Result, ensure};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstObject, CstRootNode};
use toolgate::server_name::add_project;
use toolgate_gateway::CommandHint;

use self::entry::{ServerEntry, StoreFlags};
pub use self::project::find_project_directory;
pub use self::status::WrapStatus;

/// The key paths at which clients define their servers.
const SERVER_TABLE_PATHS: [&[&str]; 3] = [&["mcpServers"], &["servers"], &["mcp", "servers"]];

/// The result of editing one server's entry.
pub struct ServerResult {
    pub name: String,
    /// Set if `name` replaced the `--name` of a wrapped entry.
    pub rename: Option<Rename>,
    pub status: WrapStatus,
    /// The package or image that the server runs, if its version is not exact.
    pub floating_package: Option<String>,
}

/// The location of a renamed server's pins.
pub struct Rename {
    pub previous_name: String,
    pub store: StoreFlags,
}

/// The edited configuration, and the result for each server in it.
pub struct EditResult {
    pub text: String,
    pub servers: Vec<ServerResult>,
}

impl EditResult {
    /// Returns `true` if any server was already wrapped before this edit.
    pub fn had_wrapped_server(&self) -> bool {
        self.servers.iter().any(|server| {
            matches!(
                server.status,
                WrapStatus::AlreadyWrapped | WrapStatus::Updated | WrapStatus::Unwrapped
            )
        })
    }
}

/// An object that maps server names to entries.
struct ServerTable {
    /// The project directory, if the file nests this table under that directory's path.
    project: Option<String>,
    entries: CstObject,
}

/// Wraps each server in `config` with the program and flags of `toolgate`. `project` is the directory
/// of the project that the whole file belongs to.
pub fn wrap_servers(
    config: &str,
    project: Option<&str>,
    toolgate: &CommandHint,
) -> Result<EditResult> {
    edit_servers(config, |entry, key| {
        let Some(project) = project.filter(|_| !key.starts_with('/')) else {
            return wrap_entry(entry, key, toolgate);
        };
        let name = add_project(project, &key);
        let is_renamed = entry.replace_name(&key, &name);
        let mut result = wrap_entry(entry, name, toolgate);
        if is_renamed {
            result.status = WrapStatus::Updated;
            result.rename = Some(Rename { previous_name: key, store: entry.get_store_flags() });
        }
        result
    })
}

fn wrap_entry(entry: &ServerEntry, name: String, toolgate: &CommandHint) -> ServerResult {
    ServerResult {
        floating_package: entry.find_floating_package(),
        status: entry.wrap(&name, toolgate),
        rename: None,
        name,
    }
}

/// Restores the original command or URL of each wrapped server in `config`.
pub fn unwrap_servers(config: &str) -> Result<EditResult> {
    edit_servers(config, |entry, name| ServerResult {
        floating_package: None,
        status: entry.unwrap(),
        rename: None,
        name,
    })
}

fn edit_servers(
    config: &str,
    edit_entry: impl Fn(&ServerEntry, String) -> ServerResult,
) -> Result<EditResult> {
    let root = CstRootNode::parse(config, &ParseOptions::default())?;
    let tables = root.object_value().map_or_default(|object| find_server_tables(&object));
    ensure!(
        !tables.is_empty(),
        "the file has no `mcpServers` or `servers`; specify an MCP client's configuration file"
    );
    let mut servers = Vec::new();
    for ServerTable { project, entries } in tables {
        for (name, entry) in list_object_members(&entries) {
            let name = match &project {
                Some(project) => add_project(project, &name),
                None => name,
            };
            servers.push(edit_entry(&ServerEntry(entry), name));
        }
    }
    Ok(EditResult { text: root.to_string(), servers })
}

fn find_server_tables(root: &CstObject) -> Vec<ServerTable> {
    let mut tables = Vec::new();
    for path in SERVER_TABLE_PATHS {
        if let Some(entries) =
            path.iter().try_fold(root.clone(), |parent, key| parent.object_value(key))
        {
            tables.push(ServerTable { project: None, entries });
        }
    }
    // Claude Code stores each project's servers under the path of the project's directory.
    if let Some(projects) = root.object_value("projects") {
        for (directory, project) in list_object_members(&projects) {
            if let Some(entries) = project.object_value("mcpServers") {
                tables.push(ServerTable { project: Some(directory), entries });
            }
        }
    }
    tables
}

/// Returns the key and value of each member of `object` whose value is an object.
fn list_object_members(object: &CstObject) -> Vec<(String, CstObject)> {
    let properties = object.properties().into_iter();
    properties
        .filter_map(|property| Some((property.decoded_name()?, property.object_value()?)))
        .collect()
}
