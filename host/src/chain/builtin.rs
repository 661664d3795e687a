//! The plugins that are embedded in the host. They have no privileges beyond those of other
//! plugins.

use toolgate_core::Diagnostic;

use crate::manifest::{PluginEntry, Source};

pub(super) struct Builtin {
    name: &'static str,
    is_default: bool,
    /// Every tag that the plugin's register hook can assign.
    pub tags: &'static [&'static str],
    pub wasm: &'static [u8],
}

macro_rules! builtin {
    ($name:literal, is_default: $is_default:literal $(, tags: [$($tag:literal),*])?) => {
        Builtin {
            name: $name,
            is_default: $is_default,
            tags: &[$($($tag),*)?],
            wasm: include_bytes!(concat!("../../builtin/", $name, ".wasm")),
        }
    };
}

static BUILTINS: &[Builtin] = &[
    builtin!("schema-lint", is_default: true),
    builtin!("injection-scan", is_default: true, tags: ["injection:suspect"]),
    builtin!("risk-tag", is_default: true, tags: [
        "risk:low", "risk:medium", "risk:high",
        "risk:executes", "risk:deletes", "risk:pays", "risk:sends", "risk:writes"
    ]),
    builtin!("allowlist", is_default: false),
    builtin!("redact", is_default: false),
];

pub(super) fn find_builtin(name: &str) -> Result<&'static Builtin, Diagnostic> {
    BUILTINS.iter().find(|builtin| builtin.name == name).ok_or_else(|| {
        let names = BUILTINS.iter().map(|builtin| builtin.name);
        Diagnostic::new(format!("there is no built-in plugin named `{name}`"))
            .with_help(format!("the built-ins are {}", Vec::from_iter(names.clone()).join(", ")))
            .with_suggestion(name, names)
    })
}

/// Creates a manifest entry for each built-in that runs unless the manifest disables it.
pub(crate) fn create_default_entries() -> impl Iterator<Item = PluginEntry> {
    BUILTINS
        .iter()
        .filter(|builtin| builtin.is_default)
        .map(|builtin| PluginEntry::new(Source::Builtin(builtin.name.into())))
}
