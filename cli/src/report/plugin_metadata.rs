//! The output of `toolgate plugin inspect`.

use std::io::{self, Write};

use serde_json::{Value, json};
use toolgate::manifest::Source;
use toolgate::{Escaped, Json, PluginMetadata};

use crate::options::Format;
use crate::style::{self, BOLD, paint, print_json};

pub fn print_metadata(
    source: &Source,
    metadata: &PluginMetadata,
    format: Format,
) -> io::Result<()> {
    let PluginMetadata { name, version, contract, imports, digest, settings_schema, .. } = metadata;
    let hooks: Vec<_> = metadata.hooks.iter().map(ToString::to_string).collect();
    let entry = format_manifest_entry(source, metadata);
    if let Format::Json = format {
        return print_json(&json!({
            "name": name, "version": version, "contract": contract, "hooks": hooks, "imports": imports,
            "digest": digest, "settings_schema": settings_schema, "manifest_entry": entry,
        }));
    }
    let mut output = style::stdout();
    writeln!(output, "{} {}", paint(BOLD, Escaped(name)), Escaped(version))?;
    let schema = settings_schema.as_ref().map_or("no schema", Json::text);
    let fields = [
        ("contract", format!("toolgate:plugin@{contract}")),
        ("hooks", hooks.join(", ")),
        ("digest", digest.to_string()),
        ("settings", schema.into()),
    ];
    let imports = imports.iter().map(|import| ("import", import.clone()));
    for (label, text) in fields.into_iter().chain(imports) {
        writeln!(output, "  {label:8}  {}", Escaped(&text))?;
    }
    writeln!(output, "\n{entry}")?;
    output.flush()
}

/// Returns a `[[plugin]]` table for `source`, with `sha256` if `source` is a local file.
pub fn format_manifest_entry(source: &Source, metadata: &PluginMetadata) -> String {
    let entry = format!("[[plugin]]\nsource = {}", Value::from(source.to_string()));
    match source {
        Source::File(_) => format!("{entry}\nsha256 = \"{}\"", metadata.digest.to_hex_prefix(64)),
        _ => entry,
    }
}
