//! Applying the manifest's routes to a definition.

use toolgate_core::{Capability, CapabilityBuilder, Digest, Finding, HookEffects, Severity};

use crate::manifest::{OnRegister, Route, Waiver};

const ROUTE_DENY: &str = "route-deny";
const REQUIRE_HASH: &str = "require-hash";
const REQUIRE_SCHEMA_HASH: &str = "require-schema-hash";

/// The host's rules that apply only where a route enables them.
pub(super) const ROUTE_RULES: [&str; 3] = [ROUTE_DENY, REQUIRE_HASH, REQUIRE_SCHEMA_HASH];

pub(super) struct Routes(Vec<Route>);

impl Routes {
    pub(super) fn new(routes: Vec<Route>) -> Self {
        Self(routes)
    }

    fn find_matching(&self, capability: &Capability) -> Vec<&OnRegister> {
        self.0
            .iter()
            .filter(|route| route.selector.matches(capability, capability.tags()))
            .map(|route| &route.on_register)
            .collect()
    }

    /// Adds the routes' tags until a fixed point, so that the order of routes does not matter.
    pub(super) fn apply_tags(&self, capability: &mut CapabilityBuilder) {
        loop {
            let tag_count = capability.tags().len();
            for route in self.find_matching(capability) {
                capability.effects_mut().add_tags(route.tags.iter().cloned());
            }
            if capability.tags().len() == tag_count {
                return;
            }
        }
    }

    /// Merges a hook's `effects` into `capability`, and applies the routes that its tags select.
    pub(super) fn merge_effects(&self, capability: &mut CapabilityBuilder, effects: HookEffects) {
        let has_tags = !effects.tags.is_empty();
        capability.effects_mut().merge(effects);
        if has_tags {
            self.apply_tags(capability);
        }
    }

    /// Applies pin scopes, waivers, denials and required hashes. Call it after every hook has run.
    pub(super) fn apply_rules(&self, capability: &mut CapabilityBuilder) {
        let hash = capability.hash();
        let schema_hash = capability.schema_hash();
        let routes = self.find_matching(capability);
        capability
            .set_pin_scope(routes.iter().filter_map(|route| route.pin).min().unwrap_or_default());
        let findings = &mut capability.effects_mut().findings;
        for route in routes {
            for waiver in &route.waive {
                if waiver.hash.is_none_or(|required| required == hash) {
                    apply_waiver(waiver, findings);
                }
            }
            if route.deny {
                findings.push(Finding::host_error(ROUTE_DENY, "a route denies the definition"));
            }
            findings.extend(check_hash(REQUIRE_HASH, route.require_hash, Some(hash)));
            findings.extend(check_hash(
                REQUIRE_SCHEMA_HASH,
                route.require_schema_hash,
                schema_hash,
            ));
        }
    }
}

/// Downgrades the findings that `waiver` names. The host's own findings cannot be waived.
fn apply_waiver(waiver: &Waiver, findings: &mut [Finding]) {
    for finding in findings {
        if finding.severity > Severity::Info
            && finding.plugin != Finding::HOST
            && finding.plugin == waiver.plugin
            && finding.rule == waiver.rule
        {
            finding.severity = Severity::Info;
            finding.would = None;
            finding.message.insert_str(0, "waived: ");
        }
    }
}

fn check_hash(rule: &str, required: Option<Digest>, actual: Option<Digest>) -> Option<Finding> {
    let required = required.filter(|required| Some(*required) != actual)?;
    let actual = actual.map_or("none".into(), String::from);
    Some(Finding::host_error(
        rule,
        format!("a route requires {required}, and the hash is {actual}"),
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use toolgate_core::{Kind, Limits, SourceFile, Verdict};

    use super::*;
    use crate::manifest::Manifest;

    fn parse_routes(manifest: &str) -> Routes {
        Routes::new(
            Manifest::parse(SourceFile::new("test", manifest), ".".as_ref()).unwrap().routes,
        )
    }

    fn create_listed_capability(kind: Kind, name: &str) -> CapabilityBuilder {
        let definition = json!({ kind.name_key().unwrap(): name }).into();
        CapabilityBuilder::parse(&"bank".into(), kind, &definition, &Limits::default())
            .into_listed()
    }

    #[test]
    fn tags_do_not_depend_on_route_order() {
        let routes = parse_routes(
            "[[route]]\ntag = 'money'\non_register.tags = ['audited']\n\
             [[route]]\ntool = 'pay*'\non_register.tags = ['money']",
        );
        let mut tool = create_listed_capability(Kind::Tool, "pay");
        routes.apply_tags(&mut tool);
        assert_eq!(tool.tags(), ["audited", "money"]);
    }

    #[test]
    fn route_selects_listed_uri_by_normal_form() {
        let routes =
            parse_routes("[[route]]\nresource = 'file:///vault/*'\non_register.deny = true");
        for (uri, expected) in
            [("file:///open/../vault/key", Verdict::Deny), ("file:///open/key", Verdict::Allow)]
        {
            let mut resource = create_listed_capability(Kind::Resource, uri);
            routes.apply_rules(&mut resource);
            assert_eq!(resource.verdict(), expected, "{uri}");
        }
    }

    #[test]
    fn waiver_does_not_apply_to_host_findings() {
        let routes =
            parse_routes("[[route]]\non_register.waive = ['lint/size', 'toolgate/duplicate-name']");
        let mut tool = create_listed_capability(Kind::Tool, "pay");
        tool.effects_mut().findings = vec![
            Finding::new("lint", Severity::Error, "size", String::new()),
            Finding::host_error("duplicate-name", ""),
        ];
        routes.apply_rules(&mut tool);
        let severities = tool.findings().iter().map(|finding| finding.severity);
        assert_eq!(Vec::from_iter(severities), [Severity::Info, Severity::Error]);
    }
}
