//! Skills, of the MCP extension `io.modelcontextprotocol/skills`, as resource templates.
//!
//! A skill's entry becomes a template whose `uriTemplate` is the URI of its `SKILL.md`, so routes,
//! plugins, pins and policy apply to it as to any template. The entry lists the digest of each
//! file, so its pin covers the skill's content.
//!
//! A file belongs to the innermost skill whose directory contains it, and is hidden if that skill
//! is denied or held.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashMapExt};
use toolgate_core::{Capability, Digest, Json, JsonObject, Kind, Verdict, uri};

/// The kind under which a skill is scanned and pinned.
pub const KIND: Kind = Kind::ResourceTemplate;
/// The suffix of every skill's URI.
pub const URI_SUFFIX: &str = "/SKILL.md";

/// The member of a definition that holds the entry, without `uri` and the [`PROMOTED_KEYS`].
const ENTRY_KEY: &str = "io.modelcontextprotocol/skill";
const ENTRY_KEYS: &[&str] = &["uri", "frontmatter", "resources"];
/// The members of `frontmatter` that move to the top level of a definition, where plugins expect
/// them.
const PROMOTED_KEYS: &[&str] = &["name", "description"];
/// Bounds the directories that are searched for the skill of one URI.
const MAX_URI_SLASHES: usize = 32;

/// Converts an `entry` of `skills/list` or `skills/get` to a definition of [`KIND`].
///
/// Returns `None` if `entry` has ambiguous keys, no `frontmatter`, or no URI of a `SKILL.md`.
pub fn to_definition(entry: &Json) -> Option<Json> {
    let mut entry = entry.members(ENTRY_KEYS).ok()?;
    let uri: String = entry.remove("uri")?.to()?;
    if !uri.ends_with(URI_SUFFIX) || uri.matches('/').count() > MAX_URI_SLASHES {
        return None;
    }
    let mut frontmatter = entry.get("frontmatter")?.members(PROMOTED_KEYS).ok()?;
    let mut definition = JsonObject::default().with("uriTemplate", Json::string(&uri));
    move_promoted_members(&mut frontmatter, &mut definition);
    Some(definition.with(ENTRY_KEY, entry.with("frontmatter", frontmatter)).into())
}

/// Reverses [`to_definition`]. Returns `None` if `definition` is not a skill definition.
pub fn to_entry(definition: &Json) -> Option<Json> {
    let mut definition = definition.members(&[]).ok()?;
    let entry = definition.get(ENTRY_KEY)?.members(ENTRY_KEYS).ok()?;
    let mut frontmatter = entry.get("frontmatter")?.members(PROMOTED_KEYS).ok()?;
    move_promoted_members(&mut definition, &mut frontmatter);
    let uri = definition.remove("uriTemplate")?;
    Some(entry.with("uri", uri).with("frontmatter", frontmatter).into())
}

/// Returns whether [`to_definition`] produced `definition`.
pub fn is_skill_definition(definition: &Json) -> bool {
    definition.text().contains(ENTRY_KEY)
        && definition.members(&[]).is_ok_and(|members| members.get(ENTRY_KEY).is_some())
}

/// Returns whether `capability` is a skill, as opposed to a template that the server lists.
pub fn is_skill(capability: &Capability) -> bool {
    capability.kind() == KIND && is_skill_definition(capability.advertised())
}

fn move_promoted_members(source: &mut JsonObject, destination: &mut JsonObject) {
    for key in PROMOTED_KEYS {
        if let Some(value) = source.remove(key) {
            destination.set(key, value);
        }
    }
}

/// A skill in a catalog.
#[derive(Debug)]
pub struct Skill {
    capability: Arc<Capability>,
    /// Parsed on the first read of a file.
    files: OnceLock<SkillFiles>,
}

#[derive(Debug)]
enum SkillFiles {
    /// The server generates the files, and publishes no digests.
    Dynamic,
    /// The digest of each file, by normalized URI.
    Static(HashMap<String, Digest>),
}

impl Skill {
    /// Returns whether the skill's entry permits `content` as the file at `uri`.
    pub fn matches_content(&self, uri: &str, content: &[u8]) -> bool {
        match self.files.get_or_init(|| parse_files(self.capability.advertised())) {
            SkillFiles::Dynamic => true,
            SkillFiles::Static(digests) => {
                digests.get(&*normalize_uri(uri)) == Some(&Digest::from_content(content))
            }
        }
    }

    pub(crate) fn capability(&self) -> &Capability {
        &self.capability
    }
}

fn parse_files(definition: &Json) -> SkillFiles {
    let entry = to_entry(definition).and_then(|entry| entry.members(&[]).ok());
    let Some(files) = entry.and_then(|entry| entry.get("resources")?.elements().ok()) else {
        return SkillFiles::Dynamic;
    };
    let parse_file = |file: &Json| {
        let file = file.members(&["uri", "digest"]).ok()?;
        let uri: String = file.get("uri")?.to()?;
        Some((normalize_uri(&uri).into_owned(), file.get("digest")?.to()?))
    };
    SkillFiles::Static(files.iter().filter_map(parse_file).collect())
}

/// The skills of one catalog, by the normalized URI of their directory.
#[derive(Debug)]
pub(crate) struct SkillIndex(HashMap<String, Skill>);

impl SkillIndex {
    pub(crate) fn new(capabilities: &[Arc<Capability>]) -> Self {
        let mut skills = HashMap::new();
        for capability in capabilities.iter().filter(|capability| is_skill(capability)) {
            let uri = normalize_uri(capability.name());
            let Some(directory) = uri.strip_suffix(URI_SUFFIX) else { continue };
            // If two URIs normalize to one directory, a hidden skill takes precedence.
            if matches!(capability.verdict(), Verdict::Deny | Verdict::Hold)
                || !skills.contains_key(directory)
            {
                let skill = Skill { capability: capability.clone(), files: OnceLock::new() };
                skills.insert(directory.to_owned(), skill);
            }
        }
        Self(skills)
    }

    /// Finds the innermost skill whose directory is or contains `uri`.
    pub(crate) fn find_skill(&self, uri: &str) -> Option<&Skill> {
        if self.0.is_empty() {
            return None;
        }
        let uri = normalize_uri(uri);
        let ancestors =
            uri.match_indices('/').take(MAX_URI_SLASHES).filter_map(|(index, _)| uri.get(..index));
        ancestors.chain([&*uri]).filter_map(|directory| self.0.get(directory)).last()
    }
}

fn normalize_uri(uri: &str) -> Cow<'_, str> {
    uri::normalize(uri).ok().flatten().map_or(uri.into(), Cow::Owned)
}
