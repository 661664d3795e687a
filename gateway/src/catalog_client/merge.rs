//! Merging of the listings that one server returns to different clients.

use std::collections::{BTreeMap, HashMap, HashSet};

use toolgate::{Digest, Json, Kind, Listing};

/// Returns a listing with the first version of every name in `listings`, then a listing with each
/// second version, and likewise for later versions. Two versions in one listing would be denied as
/// a duplicate name.
pub(super) fn merge_listings(server_name: &str, listings: &[Listing]) -> Vec<Listing> {
    let mut merged = BTreeMap::<usize, BTreeMap<Kind, Vec<Json>>>::new();
    let mut versions_by_name = HashMap::<_, HashSet<Digest>>::new();
    for listing in listings {
        for kind in listing.kinds() {
            merged.entry(0).or_default().entry(kind).or_default();
        }
        // Only earlier listings are compared, so that a duplicate name within `listing` is
        // preserved.
        let mut added = Vec::new();
        for (kind, definition) in listing.definitions() {
            let name = kind.name_key().and_then(|key| definition.string_at(&format!("/{key}")));
            let key = (kind, name);
            let version =
                definition.value_hash().unwrap_or_else(|_| Digest::from_content(definition.text()));
            let known_versions = versions_by_name.entry(key.clone()).or_default();
            if !known_versions.contains(&version) {
                let definitions = merged.entry(known_versions.len()).or_default();
                definitions.entry(kind).or_default().push(definition.clone());
                added.push((key, version));
            }
        }
        for (key, version) in added {
            versions_by_name.entry(key).or_default().insert(version);
        }
    }
    let build_listing = |definitions_by_kind: BTreeMap<Kind, Vec<Json>>| {
        let mut listing = Listing::new(server_name).expect_all_kinds();
        for (kind, definitions) in definitions_by_kind {
            listing = listing.with(kind, definitions);
        }
        listing
    };
    merged.into_values().map(build_listing).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn merge_tools(lists: [Vec<Value>; 2]) -> Vec<Vec<Value>> {
        let listings = lists.map(|tools| Listing::new("bank").with(Kind::Tool, tools));
        let get_tools = |listing: &Listing| {
            listing.definitions().map(|(_, definition)| definition.to().unwrap()).collect()
        };
        merge_listings("bank", &listings).iter().map(get_tools).collect()
    }

    fn create_tool(name: &str, description: &str) -> Value {
        json!({ "name": name, "description": description })
    }

    #[test]
    fn merges_new_names_and_separates_other_versions() {
        let merged = merge_tools([
            vec![create_tool("read", "v1"), create_tool("pay", "v1")],
            vec![create_tool("read", "v1"), create_tool("pay", "v2"), create_tool("wire", "v1")],
        ]);
        let first =
            vec![create_tool("read", "v1"), create_tool("pay", "v1"), create_tool("wire", "v1")];
        assert_eq!(merged, [first, vec![create_tool("pay", "v2")]]);
    }

    #[test]
    fn preserves_duplicate_name_within_one_listing() {
        let tools = vec![create_tool("pay", "v1"), create_tool("pay", "v2")];
        assert_eq!(merge_tools([tools.clone(), tools.clone()]), [tools]);
    }
}
