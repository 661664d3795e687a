//! Rejecting settings that contradict each other or can never take effect.
//!
//! A setting that an explicit switch suspends, such as monitor mode or `enabled = false`, is valid.
//! A setting that only some commands read is also valid.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use toml::de::DeTable;
use toolgate_core::{Diagnostic, Finding, Kind};

use self::Key::{Index, Name};
use super::{Manifest, NewDefinitionPolicy, Route};

/// One segment of the path to a value in the manifest.
#[derive(Clone, Copy)]
pub(crate) enum Key {
    Name(&'static str),
    Index(usize),
}

/// Finds the span of the value at `path` in the TOML `text`, or of its nearest ancestor.
pub(super) fn find_span(text: &str, path: &[Key]) -> Option<Range<usize>> {
    let (Name(first), remainder) = path.split_first()? else { return None };
    let table = DeTable::parse(text).ok()?;
    let mut value = table.get_ref().get(*first)?;
    for key in remainder {
        let child = match *key {
            Name(name) => value.get_ref().get(name),
            Index(index) => value.get_ref().get(index),
        };
        let Some(child) = child else { break };
        value = child;
    }
    Some(value.span())
}

pub(super) fn validate_manifest(manifest: &Manifest) -> Result<(), Diagnostic> {
    validate_tables(manifest)?;
    validate_nonzero_values(manifest)?;
    for (index, route) in manifest.routes.iter().enumerate() {
        validate_route(manifest, index, route)?;
    }
    if let Some(entry) =
        manifest.plugins.iter().find(|entry| entry.enabled && entry.timeout == Some(Duration::ZERO))
    {
        let diagnostic = Diagnostic::new("`plugin.timeout` is 0, so no hook has time to run")
            .with_help("set a positive value, or remove the key for its default");
        return Err(manifest.attach_span(entry, diagnostic));
    }
    if let Some(index) =
        manifest.servers.iter().position(|server| matches!(server.name.as_str(), "." | ".."))
    {
        let diagnostic =
            Diagnostic::new("`server.name` is a dot segment, which URLs cannot contain")
                .with_help("use a name other than `.` and `..`");
        let path = [Name("server"), Index(index), Name("name")];
        return Err(manifest.attach_key_span(&path, diagnostic));
    }
    Ok(())
}

fn validate_tables(manifest: &Manifest) -> Result<(), Diagnostic> {
    let Manifest { audit, pins, auth, .. } = manifest;
    let reject = |table, key, message: &str, help: &str| {
        let diagnostic = Diagnostic::new(message).with_help(help);
        Err(manifest.attach_key_span(&[Name(table), Name(key)], diagnostic))
    };
    if audit.required && !audit.enabled {
        let message = "`audit.required` is true, and `audit.enabled` is false";
        return reject("audit", "required", message, "remove one of the two keys");
    }
    if audit.required && audit.file.as_deref() == Some(Path::new("/dev/null")) {
        let message = "`audit.required` is true, and `audit.file` discards every record";
        return reject("audit", "file", message, "set another file, or remove `audit.required`");
    }
    if pins.lock.is_some() && pins.new == NewDefinitionPolicy::Trust {
        let message = "`pins.new` is `trust`, and `pins.lock` approves only locked definitions";
        return reject("pins", "new", message, "remove one of the two keys");
    }
    if auth.as_ref().and_then(|auth| auth.algorithms.as_ref()).is_some_and(Vec::is_empty) {
        let message = "`auth.algorithms` is empty, so no token is valid";
        return reject("auth", "algorithms", message, "name an algorithm, or remove the key");
    }
    Ok(())
}

fn validate_nonzero_values(manifest: &Manifest) -> Result<(), Diagnostic> {
    let Manifest { audit, approvals, proxy, limits, .. } = manifest;
    let checks = [
        ("audit", "max_size", audit.enabled && audit.max_size == 0, "each record rotates the log"),
        ("approvals", "expires", approvals.expires.is_zero(), "no call can be approved"),
        ("proxy", "timeout", proxy.timeout.is_zero(), "every request times out"),
        ("limits", "message", limits.message == 0, "every message is rejected"),
        ("limits", "definition", limits.definition == 0, "every definition is denied"),
        ("limits", "entries", limits.entries == 0, "every catalog is rejected"),
        ("limits", "pages", limits.pages == 0, "every list is rejected"),
    ];
    for (table, key, is_zero, effect) in checks {
        if is_zero {
            let diagnostic = Diagnostic::new(format!("`{table}.{key}` is 0, so {effect}"))
                .with_help("set a positive value, or remove the key for its default");
            return Err(manifest.attach_key_span(&[Name(table), Name(key)], diagnostic));
        }
    }
    Ok(())
}

fn validate_route(manifest: &Manifest, index: usize, route: &Route) -> Result<(), Diagnostic> {
    let reject = |key, message: String, help: &str| {
        let path = [Name("route"), Index(index), Name("on_register"), Name(key)];
        Err(manifest.attach_key_span(&path, Diagnostic::new(message).with_help(help)))
    };
    if let Some(kind) = route.selector.kind.filter(|kind| *kind != Kind::Tool)
        && route.on_register.require_schema_hash.is_some()
    {
        let message = format!(
            "`require_schema_hash` can never match, because the kind `{}` has no `inputSchema`",
            kind.as_str()
        );
        return reject("require_schema_hash", message, "use `require_hash`, or select a `tool`");
    }
    for waiver in &route.on_register.waive {
        let id = format!("{}/{}", waiver.plugin, waiver.rule);
        if waiver.plugin == Finding::HOST {
            let message = format!("`{id}` is one of Toolgate's own rules, which cannot be waived");
            return reject("waive", message, "remove the waiver");
        }
        let is_rule_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte);
        if waiver.rule.is_empty() || !waiver.rule.bytes().all(is_rule_byte) {
            let message = format!("the waiver `{id}` can never match a rule id");
            return reject("waive", message, "name one rule exactly; a waiver is not a glob");
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use toolgate_core::{Digest, SourceFile};

    use super::*;

    fn validate_text(text: &str) -> Result<(), Diagnostic> {
        Manifest::parse(SourceFile::new("test", text), ".".as_ref()).unwrap().validate()
    }

    fn format_schema_hash_route(selector: &str) -> String {
        let hash = Digest::from_content("");
        format!("[[route]]\n{selector}\non_register.require_schema_hash = '{hash}'")
    }

    #[test]
    fn rejects_ineffective_settings_at_their_line() {
        for (text, expected_line, expected_part) in [
            ("[audit]\nenabled = false\nrequired = true", 3, "`audit.enabled` is false"),
            ("audit = { required = true, file = '/dev/null' }", 1, "discards every record"),
            ("[pins]\nlock = 'a'\nnew = 'trust'", 3, "`pins.lock`"),
            ("[auth]\nissuer = 'a'\naudience = 'b'\nalgorithms = []", 4, "is empty"),
            ("\naudit.max_size = 0", 2, "`audit.max_size` is 0"),
            ("approvals.expires = '0s'", 1, "`approvals.expires` is 0"),
            ("proxy.timeout = '0s'", 1, "`proxy.timeout` is 0"),
            ("[limits]\npages = 0", 2, "`limits.pages` is 0"),
            ("[[plugin]]\nsource = 'a.wasm'\ntimeout = '0s'", 1, "`plugin.timeout` is 0"),
            ("[[server]]\nname = '..'\ncommand = ['a']", 2, "dot segment"),
            (&format_schema_hash_route("prompt = 'a'"), 3, "has no `inputSchema`"),
            ("[[route]]\non_register.waive = ['toolgate/route-deny']", 2, "cannot be waived"),
            ("[[route]]\non_register.waive = ['schema-lint/*']", 2, "can never match"),
        ] {
            let error = validate_text(text).unwrap_err();
            assert!(error.message().contains(expected_part), "{error}");
            assert_eq!(error.location().map(|(_, line)| line), Some(expected_line), "{error}");
        }
    }

    #[test]
    fn accepts_suspended_and_redundant_settings() {
        for text in [
            "mode = 'monitor'\naudit.required = true",
            "audit = { enabled = false, file = 'a', subject = true }",
            "pins = { lock = 'a', new = 'hold', settle = '0s' }",
            &format_schema_hash_route("server = 'bank'"),
            &format_schema_hash_route("tool = 'pay'"),
        ] {
            validate_text(text).unwrap();
        }
    }
}
