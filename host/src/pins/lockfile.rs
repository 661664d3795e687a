//! The lockfile: approved definitions in a file, for review in version control.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use toolgate_core::escape::escape_invisible_in_json;
use toolgate_core::{Diagnostic, Digest, Escaped, Json, Kind, SourceFile, server_name};

use crate::store::{Pin, PinSet, PinState, ServerPins, iter_latest_first};

const FORMAT_VERSION: u32 = 1;
const DIGEST_HEX_DIGITS: usize = 64;
const REWRITE_HELP: &str = "restore it, or delete it and write it again with `toolgate pins lock`";

static EMPTY_PINS: PinSet = PinSet::new();

/// Parsed first, so that a later format is reported as such and not as a syntax error.
#[derive(Deserialize)]
struct Header {
    version: u32,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Contents<D> {
    version: u32,
    servers: BTreeMap<String, Vec<Entry<D>>>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Entry<D> {
    kind: Kind,
    name: String,
    hash: Digest,
    definition: D,
}

pub(super) struct Lockfile {
    pub servers: BTreeMap<String, PinSet>,
    /// The digest of the file's text.
    pub digest: Digest,
}

impl Lockfile {
    pub(super) fn read(path: &Path) -> Result<Self, Diagnostic> {
        let file = SourceFile::read(path)
            .map_err(|error| error.with_default_help("`toolgate pins lock` writes the lockfile"))?;
        let to_diagnostic = |error| {
            Diagnostic::from_json(&error, &file)
                .with_context("bad lockfile")
                .with_help(REWRITE_HELP)
        };
        let Header { version } = serde_json::from_str(file.text()).map_err(to_diagnostic)?;
        if version != FORMAT_VERSION {
            let message = format!(
                "`{}` has format version {version}, and this release supports {FORMAT_VERSION}",
                file.name()
            );
            return Err(Diagnostic::new(message).with_help("upgrade Toolgate"));
        }
        let contents: Contents<Json> = serde_json::from_str(file.text()).map_err(to_diagnostic)?;
        let mut servers = BTreeMap::new();
        for (server, entries) in contents.servers {
            let pins = entries.into_iter().map(|entry| validate_entry(entry, &file));
            servers.insert(server, pins.collect::<Result<_, _>>()?);
        }
        Ok(Self { servers, digest: Digest::from_content(file.text()) })
    }

    /// The pins of `server`, which are empty if the lockfile does not name it.
    pub(super) fn server_pins(&self, server: &str) -> &PinSet {
        self.find_server(server).unwrap_or(&EMPTY_PINS)
    }

    /// Falls back to the name without its project, which is the same on every machine.
    fn find_server(&self, server: &str) -> Option<&PinSet> {
        self.servers.get(server).or_else(|| self.servers.get(server_name::strip_project(server)?))
    }
}

fn validate_entry(entry: Entry<Json>, file: &SourceFile) -> Result<Pin, Diagnostic> {
    let Entry { kind, name, hash, definition } = entry;
    let state = PinState::Approved;
    let pin = Pin { kind, name, hash, definition, state, since: None, findings: Vec::new() };
    if pin.matches_definition() {
        return Ok(pin);
    }
    let start = file.text().find(&hash.to_hex_prefix(DIGEST_HEX_DIGITS)).unwrap_or_default();
    let message = format!("{kind} `{:.200}` does not match its hash", Escaped(&pin.name));
    Err(Diagnostic::new(message)
        .with_span(file, start..start + DIGEST_HEX_DIGITS)
        .with_help(REWRITE_HELP))
}

/// Returns the pins of `server` in `lockfile`, followed by its pins in `stored`. For a version in
/// both, the lockfile's entry is used unless the stored entry is revoked. Returns `None` if neither
/// contains the server.
pub(super) fn merge_pins(
    lockfile: Option<&Lockfile>,
    server: &str,
    stored: &ServerPins,
) -> Option<PinSet> {
    let locked = match lockfile.and_then(|lockfile| lockfile.find_server(server)) {
        Some(locked) => locked,
        None if stored.revision == 0 => return None,
        None => &EMPTY_PINS,
    };
    let is_revoked = |pin: &Pin| {
        iter_latest_first(stored.pins.find_versions(pin.kind, &pin.name), PinState::Revoked)
            .any(|revoked| revoked.hash == pin.hash)
    };
    let from_lockfile = locked.iter().filter(|pin| !is_revoked(pin));
    let from_store =
        stored.pins.iter().filter(|pin| is_revoked(pin) || !locked.contains_version(pin));
    Some(from_lockfile.chain(from_store).cloned().collect())
}

/// Renders the approved pins of each server as the text of a lockfile.
pub(super) fn render_approved(pins_by_server: BTreeMap<String, PinSet>) -> String {
    let servers = pins_by_server.into_iter().map(|(server, pins)| {
        let entries = pins.iter().filter(|pin| pin.state == PinState::Approved).map(|pin| Entry {
            kind: pin.kind,
            name: pin.name.clone(),
            hash: pin.hash,
            definition: pin.definition.to_sorted(),
        });
        (server, entries.collect())
    });
    let contents = Contents { version: FORMAT_VERSION, servers: servers.collect() };
    let text = serde_json::to_string_pretty(&contents).unwrap_or_default();
    escape_invisible_in_json(&text) + "\n"
}
