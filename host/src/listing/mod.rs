//! The definitions that a server advertises, before they are scanned.

mod catalog_file;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use smol_str::SmolStr;
use toolgate_core::{Diagnostic, Digest, Json, Kind};

/// The definitions that one server advertises to one caller, before they are scanned.
///
/// Set each kind once, with the definitions of all its pages, and omit a kind that was not fetched.
///
/// ```
/// use serde_json::json;
/// use toolgate::{Kind, Listing};
///
/// let listing = Listing::new("bank")
///     .with(Kind::Tool, [json!({ "name": "balance", "inputSchema": { "type": "object" } })])
///     .without(Kind::Prompt);
/// assert_eq!(Vec::from_iter(listing.kinds()), [Kind::Tool]);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Listing {
    server: SmolStr,
    entries: Vec<KindEntry>,
    origin: Option<Arc<FileOrigin>>,
    expects_all_kinds: bool,
}

#[derive(Clone, Debug)]
struct KindEntry {
    kind: Kind,
    /// `None` if the server does not declare `kind`.
    definitions: Option<Arc<[Json]>>,
    listed_at: SystemTime,
}

/// The catalog file that a listing was read from.
#[derive(Debug)]
struct FileOrigin {
    path: PathBuf,
    /// The line number of each definition.
    lines: Vec<usize>,
}

impl Listing {
    /// An empty listing. `server` is the operator's name for the server, which pins and policy use.
    /// Never take it from the server itself.
    pub fn new(server: &str) -> Self {
        Self { server: server.into(), entries: Vec::new(), origin: None, expects_all_kinds: false }
    }

    /// Reads a file of one catalog, or of several as JSON Lines. A catalog with no `server` member
    /// is named after the file, with its line number if the file has several.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read, is not JSON, or holds a value that is not a catalog.
    pub fn read_file(path: impl AsRef<Path>) -> Result<Vec<Self>, Diagnostic> {
        catalog_file::read_listings(path.as_ref())
    }

    /// Sets all definitions of `kind`.
    pub fn with(self, kind: Kind, definitions: impl IntoIterator<Item = impl Into<Json>>) -> Self {
        self.with_entry(kind, Some(definitions.into_iter().map(Into::into).collect()))
    }

    /// Records that the server does not declare `kind`, so that offering it later counts as a
    /// change. Has no effect if definitions of `kind` are already set.
    pub fn without(self, kind: Kind) -> Self {
        if self.listed_at(kind).is_some() { self } else { self.with_entry(kind, None) }
    }

    /// Declares that the connection fetches every kind along with its first list, and records a
    /// kind whose fetch fails with [`without`](Self::without). A kind that was never fetched is
    /// then trusted on first use, regardless of the age of the pins of the server's other kinds.
    pub fn expect_all_kinds(self) -> Self {
        Self { expects_all_kinds: true, ..self }
    }

    pub(crate) fn expects_all_kinds(&self) -> bool {
        self.expects_all_kinds
    }

    /// The same definitions under the name `server`.
    pub fn with_server(self, server: &str) -> Self {
        Self { server: server.into(), ..self }
    }

    fn with_entry(mut self, kind: Kind, definitions: Option<Arc<[Json]>>) -> Self {
        let entry = KindEntry { kind, definitions, listed_at: SystemTime::now() };
        match self.entries.iter_mut().find(|existing| existing.kind == kind) {
            Some(existing) => *existing = entry,
            None => self.entries.push(entry),
        }
        Self { origin: None, ..self }
    }

    /// The operator's name for the server.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The kinds whose definitions are set.
    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.entries.iter().filter(|entry| entry.definitions.is_some()).map(|entry| entry.kind)
    }

    /// Every definition, in the order in which it was set.
    pub fn definitions(&self) -> impl Iterator<Item = (Kind, &Json)> {
        self.entries.iter().flat_map(|entry| {
            let definitions = entry.definitions.as_deref().unwrap_or_default();
            definitions.iter().map(|definition| (entry.kind, definition))
        })
    }

    /// The path and line number of the definition at `index`, if the listing was read from a file.
    pub fn get_location(&self, index: usize) -> Option<(&Path, usize)> {
        let origin = self.origin.as_deref()?;
        Some((&origin.path, *origin.lines.get(index)?))
    }

    /// The kinds that are set, or recorded as not declared.
    pub(crate) fn recorded_kinds(&self) -> impl Iterator<Item = Kind> {
        self.entries.iter().map(|entry| entry.kind)
    }

    /// The time at which the definitions of `kind` were set.
    pub(crate) fn listed_at(&self, kind: Kind) -> Option<SystemTime> {
        let entry = self.entries.iter().find(|entry| entry.kind == kind)?;
        entry.definitions.is_some().then_some(entry.listed_at)
    }

    /// Hashes the server name and the raw text of every definition.
    pub(crate) fn compute_digest(&self) -> Digest {
        let entry_digests = self.entries.iter().map(|entry| {
            // The empty part distinguishes an empty list from a kind that is not declared.
            let texts =
                entry.definitions.iter().flat_map(|list| list.iter().map(Json::text).chain([""]));
            Digest::from_parts(texts.chain([entry.kind.as_str()]))
        });
        Digest::from_parts(entry_digests.chain([Digest::from_content(self.server())]))
    }

    /// Replaces the definitions with those of `other`, which must have the same digest, so that
    /// both listings share one allocation.
    pub(crate) fn share_definitions(&mut self, other: &Self) {
        for (entry, shared) in self.entries.iter_mut().zip(&other.entries) {
            entry.definitions.clone_from(&shared.definitions);
        }
    }

    pub(crate) fn has_same_definitions(&self, other: &Self) -> bool {
        self.server == other.server
            && self.entries.len() == other.entries.len()
            && self.entries.iter().zip(&other.entries).all(|(left, right)| {
                left.kind == right.kind && left.definitions == right.definitions
            })
    }
}
