//! Catalog files: listings saved as JSON or JSON Lines.

use std::error::Error;
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use serde_json::value::RawValue;
use toolgate_core::{Diagnostic, Json, Kind, SourceFile};

use super::{FileOrigin, Listing};

const CATALOG_KEYS: &[&str] =
    &["server", "result", "tools", "prompts", "resources", "resourceTemplates", "instructions"];
const FORMAT_HELP: &str = "a catalog is an object with `tools`, `prompts`, `resources`, \
    `resourceTemplates` or `instructions`, the JSON-RPC response around one, or an array of tools";

/// One top-level JSON value of a file.
struct Document<'a> {
    offset: usize,
    text: &'a str,
}

pub(super) fn read_listings(path: &Path) -> Result<Vec<Listing>, Diagnostic> {
    let file = SourceFile::read(path)?;
    let file_stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let documents = split_documents(&file)?;
    let mut get_line = file.line_counter();
    let mut listings = Vec::with_capacity(documents.len());
    for &Document { offset, text } in &documents {
        let line = get_line(offset);
        let default_server = if documents.len() == 1 {
            file_stem.to_string()
        } else {
            format!("{file_stem}:{line}")
        };
        let invalid_catalog = |error: &dyn Display| {
            Diagnostic::new(format!("not a catalog: {error}"))
                .with_span(&file, offset..offset + 1)
                .with_help(FORMAT_HELP)
        };
        let catalog: Json = text.parse().map_err(|error| invalid_catalog(&error))?;
        let mut listing =
            parse_listing(&default_server, &catalog).map_err(|error| invalid_catalog(&*error))?;
        let lines = listing
            .definitions()
            .map(|(_, definition)| get_line(offset + definition.offset_in(&catalog)))
            .collect();
        listing.origin = Some(Arc::new(FileOrigin { path: path.into(), lines }));
        listings.push(listing);
    }
    Ok(listings)
}

fn split_documents(file: &SourceFile) -> Result<Vec<Document<'_>>, Diagnostic> {
    let mut stream = serde_json::Deserializer::from_str(file.text()).into_iter::<&RawValue>();
    let mut documents = Vec::new();
    while let Some(value) = stream.next() {
        let value =
            value.map_err(|error| Diagnostic::from_json(&error, file).with_context("not JSON"))?;
        let text = value.get();
        documents.push(Document { offset: stream.byte_offset() - text.len(), text });
    }
    if documents.is_empty() {
        return Err(Diagnostic::new(format!("`{}` is empty", file.name())).with_help(FORMAT_HELP));
    }
    Ok(documents)
}

fn parse_listing(default_server: &str, catalog: &Json) -> Result<Listing, Box<dyn Error>> {
    let mut listing = Listing::new(default_server);
    if let Ok(tools) = catalog.elements() {
        if !tools.is_empty() && !tools.iter().any(Json::is_object) {
            return Err("the array contains no tool".into());
        }
        return Ok(listing.with(Kind::Tool, tools));
    }
    let outer = catalog.members(CATALOG_KEYS)?;
    let result = outer.get("result").map(|result| result.members(CATALOG_KEYS)).transpose()?;
    let members = result.as_ref().unwrap_or(&outer);
    if let Some(server) = members.get_non_null("server").or(outer.get_non_null("server")) {
        listing = listing.with_server(&server.to::<String>().ok_or("`server` is not a string")?);
    }
    for (key, value) in members.iter().filter(|(_, value)| !value.is_null()) {
        let Some(kind) = Kind::ALL.into_iter().find(|kind| kind.result_key() == key) else {
            continue;
        };
        let definitions = match kind {
            Kind::Instructions => vec![value.clone()],
            _ => value.elements().map_err(|_| format!("`{key}` is not an array"))?,
        };
        listing = listing.with(kind, definitions);
    }
    if listing.kinds().next().is_none() {
        return Err("the object contains no list of definitions".into());
    }
    Ok(listing)
}
