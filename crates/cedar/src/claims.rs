//! Mapping a caller's claims to Cedar groups and attributes.

use std::collections::BTreeMap;

use cedar_policy_core::ast::Value;
use smol_str::{SmolStr, format_smolstr};
use toolgate_core::json::JsonValue;

use crate::attributes::{
    CLAIM_SOURCE, CLAIM_SOURCE_ATTRIBUTE, CLIENT_ID_ATTRIBUTE, SCOPES_ATTRIBUTE,
};
use crate::groups::GroupClaims;
use crate::value;

/// The claims that are tried, in order, when no group claim is configured.
pub(crate) const DEFAULT_GROUP_CLAIMS: [&str; 3] = ["groups", "roles", "cognito:groups"];

/// The claim settings of `[policy]`, merged with those of the ToolHive file.
pub(crate) struct ClaimMapping {
    /// The claims that can list groups. The first of these claims that a caller has is used.
    pub group_claims: Vec<String>,
    pub role_claim: Option<String>,
    pub multi_valued_claims: Vec<String>,
}

impl ClaimMapping {
    /// Reads the group claim and the role claim.
    pub(crate) fn extract_groups<'a>(&self, claims: &'a JsonValue) -> GroupClaims<'a> {
        let omitted_claims = list_omitted_claims(claims);
        let is_omitted = |name: &str| {
            let root_name = name.split('.').next();
            omitted_claims.iter().any(|omitted| omitted == name || Some(&**omitted) == root_name)
        };
        let group_claim = self
            .group_claims
            .iter()
            .find(|name| find_claim(claims, name).is_some() || is_omitted(name));
        let mut groups = GroupClaims::default();
        for name in [group_claim, self.role_claim.as_ref()].into_iter().flatten() {
            if let Some(claim) = find_claim(claims, name) {
                groups.add_claim(claim);
            }
            groups.is_incomplete |= is_omitted(name);
        }
        groups
    }

    /// Builds `claim_NAME` for each claim, `claimset_NAME` for each multi-valued claim, and `thv_*`.
    pub(crate) fn build_attributes(&self, claims: &JsonValue) -> BTreeMap<SmolStr, Value> {
        let mut attributes = build_token_attributes(claims);
        for (name, claim) in claims.members() {
            let is_multi_valued = self.multi_valued_claims.iter().any(|other| other == name);
            let mut insert_set = |set| attributes.insert(format_smolstr!("claimset_{name}"), set);
            let claim_value = match claim {
                JsonValue::String(text) if is_multi_valued => {
                    insert_set(value::build_string_set(text.split_whitespace()));
                    value::from_json(claim)
                }
                JsonValue::Array(elements) if is_multi_valued => {
                    let strings: Vec<_> = elements.iter().filter_map(JsonValue::as_str).collect();
                    insert_set(value::build_string_set(strings.iter().copied()));
                    Some(strings.join(" ").into())
                }
                _ => value::from_json(claim),
            };
            if let Some(claim_value) = claim_value {
                attributes.insert(format_smolstr!("claim_{name}"), claim_value);
            }
        }
        attributes
    }
}

/// Lists the claims that the issuer replaced with a marker: OpenID Connect's `_claim_names`, or
/// Entra ID's `hasgroups` and `groups:src1` for a user with too many groups.
pub(crate) fn list_omitted_claims(claims: &JsonValue) -> Vec<SmolStr> {
    let mut names = claims.get("_claim_names").map_or_default(|sources| {
        sources.members().map(|(name, _)| name.clone()).collect::<Vec<_>>()
    });
    let has_groups = claims.get("hasgroups").is_some_and(|flag| {
        flag.as_bool() == Some(true)
            || flag.as_str().is_some_and(|text| text.eq_ignore_ascii_case("true"))
    });
    if (has_groups && find_claim(claims, "groups").is_none()) || claims.get("groups:src1").is_some()
    {
        names.push("groups".into());
    }
    names
}

fn build_token_attributes(claims: &JsonValue) -> BTreeMap<SmolStr, Value> {
    let mut attributes = BTreeMap::from([(CLAIM_SOURCE_ATTRIBUTE.into(), CLAIM_SOURCE.into())]);
    if let Some(client_id) = claims.get("client_id").and_then(JsonValue::as_str)
        && !client_id.is_empty()
    {
        attributes.insert(CLIENT_ID_ATTRIBUTE.into(), client_id.into());
    }
    let scopes = ["scope", "scp"].into_iter().find_map(|name| match claims.get(name)? {
        JsonValue::String(text) => Some(value::build_string_set(text.split_whitespace())),
        JsonValue::Array(elements) => {
            Some(value::build_string_set(elements.iter().filter_map(JsonValue::as_str)))
        }
        _ => None,
    });
    if let Some(scopes) = scopes {
        attributes.insert(SCOPES_ATTRIBUTE.into(), scopes);
    }
    attributes
}

/// Looks `name` up as a top-level key, and then as a dotted path. A `null` claim is absent.
fn find_claim<'a>(claims: &'a JsonValue, name: &str) -> Option<&'a JsonValue> {
    let claim = claims.get(name).or_else(|| name.split('.').try_fold(claims, JsonValue::get));
    claim.filter(|claim| **claim != JsonValue::Null)
}
