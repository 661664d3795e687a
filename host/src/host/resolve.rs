//! Resolving a name to capabilities, and checking that a caller may see them.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;
use toolgate_core::{
    Caller, Capability, CapabilityBuilder, Decision, Effect, Json, JsonError, Kind, uri,
};

use super::register::scan_unlisted;
use super::{Catalog, Host};
use crate::admission::AdmissionResult;
use crate::denial::DenialReason;
use crate::targets::{NestedCall, Target, Targets};

/// Bounds the hooks and policy evaluations that one call through meta-tools can cause.
const MAX_NESTED_CALLS: usize = 8;

/// One caller's view of one catalog.
#[derive(Clone, Copy)]
pub(super) struct Resolver<'a, 'c> {
    pub host: &'a Host,
    pub catalog: &'c Catalog,
    pub caller: &'a Caller,
}

impl<'a, 'c> Resolver<'a, 'c> {
    pub(super) fn new(host: &'a Host, catalog: &'c Catalog, caller: &'a Caller) -> Self {
        Self { host, catalog, caller }
    }

    /// Resolves `name` to the capability itself and, for a URI, to each equivalent form.
    pub(super) async fn resolve_name(
        self,
        kind: Kind,
        name: &str,
        arguments: &Json,
    ) -> Result<Targets, DenialReason> {
        if kind == Kind::Resource {
            return Box::pin(self.resolve_uri(name)).await;
        }
        let capability = match self.catalog.index().get(kind, name) {
            Some(listed) => listed.clone(),
            None if kind == Kind::Tool && self.allows_unlisted_tool(name) => {
                Box::pin(self.resolve_tool(name)).await
            }
            None => return Err(DenialReason::NotListed),
        };
        Ok(Targets::new(self.create_target(capability, arguments.clone())))
    }

    /// Adds to `targets` the tool that a meta-tool is requested to call, recursively through any
    /// nested meta-tools.
    pub(super) async fn resolve_nested_calls(self, targets: &mut Targets) -> Result<(), JsonError> {
        while let Some(call) = NestedCall::from_target(targets.last())? {
            if targets.nested_tools().len() == MAX_NESTED_CALLS {
                return Err(JsonError::Expected("call with at most 8 nested calls"));
            }
            let tool = self.resolve_tool(&call.tool_name).await;
            targets.push(self.create_target(tool, call.arguments));
        }
        Ok(())
    }

    /// Checks that the caller may see `capability`. Lists, lookups and calls all use this check.
    pub(super) fn check_visibility(
        self,
        capability: &Capability,
    ) -> Result<AdmissionResult, DenialReason> {
        self.check_host()?;
        self.check_scan_result(capability)?;
        if capability.kind() == Kind::Resource
            && let Some(skill) = self.catalog.find_skill(capability.name())
        {
            self.check_scan_result(skill.capability())?;
        }
        // Instructions are never called, so no policy applies to them.
        if capability.kind() == Kind::Instructions {
            return Ok(Decision::allow().into());
        }
        let result = self.host.0.admissions.filter(self.caller, capability);
        match result.decision.effect() {
            Effect::Deny => Err(DenialReason::Policy(result.decision)),
            Effect::Allow | Effect::Approval => Ok(result),
        }
    }

    pub(super) fn check_targets_visible(self, targets: &Targets) -> Result<(), DenialReason> {
        targets.iter().try_for_each(|target| self.check_visibility(&target.capability).map(drop))
    }

    pub(super) fn check_host(self) -> Result<(), DenialReason> {
        if self.catalog.host() == self.host { Ok(()) } else { Err(DenialReason::StaleCatalog) }
    }

    /// Checks that `register.on_deny` has not rejected the whole list of `kind`.
    pub(super) fn check_list(self, kind: Kind) -> Result<(), DenialReason> {
        match self.catalog.index().get_rejection(kind) {
            Some(finding) => Err(DenialReason::ListRejected(finding.clone().into())),
            None => Ok(()),
        }
    }

    /// Returns the listed capability of `name`, or an unscanned stub. Monitor mode uses it for a
    /// name that does not resolve.
    pub(super) fn get_or_create_stub(self, kind: Kind, name: &str) -> Arc<Capability> {
        self.catalog.index().get(kind, name).cloned().unwrap_or_else(|| {
            let definition = json!({ kind.name_key().unwrap_or_default(): name }).into();
            let server = self.catalog.server().into();
            CapabilityBuilder::parse(&server, kind, &definition, &self.host.manifest().limits)
                .build()
                .into()
        })
    }

    fn check_scan_result(self, capability: &Capability) -> Result<(), DenialReason> {
        match DenialReason::from_capability(capability) {
            Some(reason) => Err(reason),
            None => self.check_list(capability.kind()),
        }
    }

    fn allows_unlisted_tool(self, name: &str) -> bool {
        self.host.manifest().proxy.allow_unlisted_tools.iter().any(|glob| glob.matches(name))
    }

    fn create_target(self, capability: Arc<Capability>, arguments: Json) -> Target {
        let mut target = Target::new(capability, arguments);
        target.is_meta_tool = self
            .host
            .0
            .cedar
            .as_ref()
            .is_some_and(|cedar| cedar.is_pass_through(&target.capability));
        target
    }

    /// Resolves a tool that need not be listed. An unlisted tool is scanned by name, so that routes
    /// and allowlists apply to it.
    async fn resolve_tool(self, name: &str) -> Arc<Capability> {
        if let Some(listed) = self.catalog.index().get(Kind::Tool, name) {
            return listed.clone();
        }
        let definition = json!({ "name": name, "inputSchema": { "type": "object" } }).into();
        scan_unlisted(self.host, self.catalog.server(), Kind::Tool, &definition)
            .await
            .build()
            .into()
    }

    async fn resolve_uri(self, uri: &str) -> Result<Targets, DenialReason> {
        let normalized = uri::normalize(uri).map_err(|_| DenialReason::AmbiguousUri)?;
        // A server resolves a URI that it lists to that resource, however lenient its parser is.
        let mut forms = match self.catalog.get(Kind::Resource, uri) {
            Some(_) => BTreeSet::new(),
            None => uri::find_equivalent_forms(uri),
        };
        forms.extend(normalized);
        let create_target = |resource| Target::new(resource, Json::EMPTY_OBJECT);
        let mut targets = Targets::new(create_target(self.resolve_resource(uri).await?));
        for form in &forms {
            let resource = self.resolve_resource(form).await?;
            if !targets.iter().any(|target| Arc::ptr_eq(&target.capability, &resource)) {
                targets.push(create_target(resource));
            }
        }
        Ok(targets)
    }

    /// Resolves one form of a URI. An unlisted URI is scanned as if it were listed, so that routes
    /// and allowlists apply to it, and inherits the tags of the templates that match it.
    async fn resolve_resource(self, uri: &str) -> Result<Arc<Capability>, DenialReason> {
        let index = self.catalog.index();
        if let Some(listed) = index.find_resource(uri) {
            return Ok(listed.clone());
        }
        let mut matches_visible_template = false;
        let mut matches_hidden_template = false;
        let mut tags = Vec::new();
        for (template, capability) in index.templates() {
            if !template.matches_leniently(uri) {
                continue;
            }
            tags.extend_from_slice(capability.tags());
            match self.check_scan_result(capability) {
                Ok(()) => matches_visible_template |= template.matches(uri),
                Err(_) => matches_hidden_template = true,
            }
        }
        if matches_hidden_template && !matches_visible_template {
            return Err(DenialReason::HiddenTemplate);
        }
        let definition = json!({ "uri": uri, "name": uri }).into();
        let mut resource =
            scan_unlisted(self.host, self.catalog.server(), Kind::Resource, &definition).await;
        resource.effects_mut().add_tags(tags);
        Ok(resource.build().into())
    }
}
