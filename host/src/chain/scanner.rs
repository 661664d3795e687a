//! Scanning definitions: routes, register hooks, then review hooks.

use std::sync::Arc;

use toolgate_core::{Capability, CapabilityBuilder, Finding};

use super::names::{deny_duplicate_names, deny_reserved_name};
use super::plugin::Plugin;
use super::register::RegisterPass;
use super::review::ReviewPass;
use super::routes::{ROUTE_RULES, Routes};
use crate::manifest::Manifest;

pub(crate) struct Scanner {
    plugins: Arc<[Plugin]>,
    routes: Routes,
    register_pass: RegisterPass,
    review_pass: ReviewPass,
}

impl Scanner {
    pub(crate) fn new(plugins: Arc<[Plugin]>, manifest: &Manifest) -> Self {
        Self {
            plugins,
            routes: Routes::new(manifest.routes.clone()),
            register_pass: RegisterPass::new(manifest.limits),
            review_pass: ReviewPass::new(manifest.limits),
        }
    }

    /// Scans all definitions of one server.
    pub(crate) async fn scan_catalog(
        &self,
        mut capabilities: Vec<CapabilityBuilder>,
    ) -> Vec<Capability> {
        self.register_pass.run_hooks(&self.plugins, &self.routes, &mut capabilities).await;
        deny_duplicate_names(&mut capabilities);
        deny_reserved_name(&mut capabilities);
        self.review_pass.run_hooks(&self.plugins, &self.routes, &mut capabilities).await;
        capabilities
            .into_iter()
            .map(|capability| self.finalize_verdict(capability).build())
            .collect()
    }

    /// Scans a definition that belongs to no catalog, so no review hook runs.
    pub(crate) async fn scan_definition(
        &self,
        mut capability: CapabilityBuilder,
    ) -> CapabilityBuilder {
        let capabilities = std::slice::from_mut(&mut capability);
        self.register_pass.run_hooks(&self.plugins, &self.routes, capabilities).await;
        self.finalize_verdict(capability)
    }

    /// Like [`scan_definition`](Self::scan_definition), with one time budget for all `capabilities`.
    pub(crate) async fn scan_definitions(
        &self,
        mut capabilities: Vec<CapabilityBuilder>,
    ) -> Vec<CapabilityBuilder> {
        self.register_pass.run_hooks(&self.plugins, &self.routes, &mut capabilities).await;
        capabilities.into_iter().map(|capability| self.finalize_verdict(capability)).collect()
    }

    fn finalize_verdict(&self, mut capability: CapabilityBuilder) -> CapabilityBuilder {
        self.routes.apply_rules(&mut capability);
        let mut errors = capability.findings().iter().filter(|finding| finding.is_error());
        let is_dropped_by_default = errors.any(|finding| self.is_from_default_check(finding));
        capability.set_dropped_by_default(is_dropped_by_default);
        capability
    }

    fn is_from_default_check(&self, finding: &Finding) -> bool {
        match finding.plugin.as_str() {
            Finding::HOST => !ROUTE_RULES.contains(&finding.rule.as_str()),
            name => self.plugins.iter().any(|plugin| plugin.is_default() && plugin.name() == name),
        }
    }
}
