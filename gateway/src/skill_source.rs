//! The skills of one connection's server, which are fetched together with its resource templates.

use std::collections::HashSet;
use std::time::Duration;

use indexmap::IndexMap;
use parking_lot::Mutex;
use toolgate::manifest::Limits;
use toolgate::skill::KIND;
use toolgate::{Json, JsonObject, Listing};
use toolgate_mcp::RpcError;
use toolgate_mcp::pagination::{ListOutcome, ListResult, SKILLS_LIST};
use toolgate_mcp::peer::Peer;

use crate::enforce::{capabilities, skill};

/// At this count, getting an unlisted skill evicts the oldest unlisted skill.
const MAX_UNLISTED_SKILLS: usize = 256;

/// Whether the server is known to support the Skills extension.
#[derive(Clone, Copy, Default, Eq, PartialEq)]
pub(crate) enum SkillSupport {
    /// A stateless client has not called `server/discover` in this session.
    #[default]
    Unknown,
    /// The server has not reported support, but the client has requested a skill.
    Assumed,
    Declared,
    Undeclared,
}

impl SkillSupport {
    /// Reads the `result` of `initialize` or `server/discover`.
    pub(crate) fn from_initialize_result(result: &JsonObject) -> Self {
        if capabilities::declares_skills(result) { Self::Declared } else { Self::Undeclared }
    }
}

#[derive(Default)]
pub(crate) struct SkillSource(Mutex<SkillState>);

#[derive(Default)]
struct SkillState {
    support: SkillSupport,
    /// The definitions that `skills/get` returned and `skills/list` omits, by URI.
    unlisted: IndexMap<String, Json>,
    /// The `ttlMs` of the last `skills/list`.
    ttl: Option<Duration>,
}

impl SkillSource {
    pub(crate) fn support(&self) -> SkillSupport {
        self.0.lock().support
    }

    pub(crate) fn set_support(&self, support: SkillSupport) {
        self.0.lock().support = support;
    }

    pub(crate) fn is_enabled(&self) -> bool {
        matches!(self.support(), SkillSupport::Assumed | SkillSupport::Declared)
    }

    pub(crate) fn ttl(&self) -> Option<Duration> {
        self.0.lock().ttl
    }

    pub(crate) fn is_unlisted(&self, uri: &str) -> bool {
        self.0.lock().unlisted.contains_key(uri)
    }

    /// Adds `definition` to each later fetch that does not list `uri`. The oldest unlisted skills
    /// are evicted while their total size exceeds `max_bytes`.
    pub(crate) fn insert_unlisted(&self, uri: String, definition: Json, max_bytes: usize) {
        let unlisted = &mut self.0.lock().unlisted;
        unlisted.insert(uri, definition);
        while unlisted.len() > MAX_UNLISTED_SKILLS
            || unlisted.values().map(|json| json.text().len()).sum::<usize>() > max_bytes
        {
            unlisted.shift_remove_index(0);
        }
    }

    /// Returns the array of the definitions of all skills, or `None` if the server has no skills.
    pub(crate) async fn fetch_definitions(
        &self,
        server: &Peer,
        server_name: &str,
        params: JsonObject,
        limits: &Limits,
    ) -> Result<Option<Json>, RpcError> {
        if !self.is_enabled() {
            return Ok(None);
        }
        let list = match SKILLS_LIST.fetch_all_pages(server, params.into(), limits).await {
            Ok(ListOutcome::Listed(list)) => list,
            Err(error) if self.support() == SkillSupport::Declared => return Err(error),
            // Servers return different errors for an unsupported method.
            Ok(ListOutcome::Unsupported(_)) | Err(_) => ListResult::default(),
        };
        let entries = SKILLS_LIST.parse_definitions(&list.arrays, limits)?;
        let definitions = skill::convert_entries(server_name, &entries);
        let listed_uris: HashSet<_> = definitions.iter().filter_map(skill::parse_uri).collect();

        let mut state = self.0.lock();
        state.ttl = list.ttl;
        state.unlisted.retain(|uri, _| !listed_uris.contains(uri));
        Ok(Some(Json::array(definitions.iter().chain(state.unlisted.values()))))
    }
}

/// Appends the skills of `server` to the resource templates in `listing`, if its
/// `initialize_result` declares the extension. `params` are sent with each request.
pub(crate) async fn add_declared_skills(
    listing: Listing,
    server: &Peer,
    initialize_result: &JsonObject,
    params: JsonObject,
    limits: &Limits,
) -> Result<Listing, RpcError> {
    let source = SkillSource::default();
    source.set_support(SkillSupport::from_initialize_result(initialize_result));
    let Some(skills) = source.fetch_definitions(server, listing.server(), params, limits).await?
    else {
        return Ok(listing);
    };
    let templates = listing.definitions().filter(|(kind, _)| *kind == KIND);
    let mut definitions: Vec<_> = templates.map(|(_, definition)| definition.clone()).collect();
    definitions.extend(skills.elements()?);
    Ok(listing.with(KIND, definitions))
}
