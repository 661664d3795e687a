//! Plugins written in WebAssembly text, for behaviour that no compiler emits.

use toolgate::manifest::{PluginEntry, Source};

/// Builds a plugin from `guest.wat`, with `text` substituted for `placeholder`.
pub fn build_raw_guest(placeholder: &str, text: &str) -> PluginEntry {
    let substitutions =
        [(placeholder, text), ("IMPORT", ""), ("START", ""), ("BEFORE", ""), ("VERSION", "0.1.0")];
    let wat = substitutions
        .iter()
        .fold(include_str!("guest.wat").to_owned(), |wat, (placeholder, text)| {
            wat.replace(placeholder, text)
        });
    PluginEntry::new(Source::Bytes(wat::parse_str(wat).unwrap().into()))
}
