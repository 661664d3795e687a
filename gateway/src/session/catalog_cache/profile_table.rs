//! A bounded table of profiles, with least-recently-used eviction.

use std::sync::Arc;

use parking_lot::Mutex;
use toolgate::Kind;
use toolgate_mcp::pagination::LIST_METHODS;
use toolgate_mcp::request_meta::RequestMeta;

use super::profile::Profile;

/// Exceeds the number of list kinds, so that a full table always has a profile to evict.
const MAX_PROFILES: usize = 8;

/// The profiles, ordered from least to most recently used.
#[derive(Default)]
pub(super) struct ProfileTable(Mutex<Vec<Arc<Profile>>>);

impl ProfileTable {
    /// Returns the profile of `request_meta`, and marks it as the most recently used.
    pub(super) fn get_or_insert(&self, request_meta: &RequestMeta) -> Arc<Profile> {
        let mut profiles = self.0.lock();
        let profile = match find_by_request_meta(&profiles, request_meta) {
            Some(index) => profiles.remove(index),
            None => {
                evict_if_full(&mut profiles);
                Arc::new(Profile::new(request_meta))
            }
        };
        profiles.push(profile.clone());
        profile
    }

    /// Returns the first that exists of: the profile of `request_meta` if it has a list of `kind`,
    /// the latest profile with such a list, and the latest profile with a snapshot.
    pub(super) fn find_best_match(
        &self,
        kind: Kind,
        request_meta: Option<&RequestMeta>,
    ) -> Option<Arc<Profile>> {
        let profiles = self.0.lock();
        request_meta
            .and_then(|request_meta| profiles.get(find_by_request_meta(&profiles, request_meta)?))
            .filter(|profile| profile.has_list(kind))
            .or_else(|| profiles.get(find_latest_with_list(&profiles, kind)?))
            .or_else(|| profiles.iter().rfind(|profile| profile.snapshot().is_some()))
            .cloned()
    }

    pub(super) fn latest(&self) -> Option<Arc<Profile>> {
        self.0.lock().last().cloned()
    }

    pub(super) fn to_vec(&self) -> Vec<Arc<Profile>> {
        self.0.lock().clone()
    }
}

fn find_by_request_meta(profiles: &[Arc<Profile>], request_meta: &RequestMeta) -> Option<usize> {
    profiles
        .iter()
        .rposition(|profile| profile.request_meta().has_same_version_and_capabilities(request_meta))
}

fn find_latest_with_list(profiles: &[Arc<Profile>], kind: Kind) -> Option<usize> {
    profiles.iter().rposition(|profile| profile.has_list(kind))
}

/// Evicts the least recently used profile, except a profile that has the latest list of a kind.
///
/// Server messages are filtered with those lists, and cannot fetch them again.
fn evict_if_full(profiles: &mut Vec<Arc<Profile>>) {
    if profiles.len() < MAX_PROFILES {
        return;
    }
    let retained_indexes: Vec<_> = LIST_METHODS
        .iter()
        .filter_map(|list_method| find_latest_with_list(profiles, list_method.kind))
        .collect();
    if let Some(index) = (0..profiles.len()).find(|index| !retained_indexes.contains(index)) {
        profiles.remove(index);
    }
}
