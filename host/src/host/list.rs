//! Lists and lookups: the capabilities that a caller may see.

use std::sync::Arc;
use std::time::Instant;

use toolgate_core::{Capability, Effect, Json, Kind};

use super::register::scan_unlisted_tools;
use super::resolve::Resolver;
use crate::denial::DenialReason;

/// The definitions of one kind, filtered for one caller.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct FilteredList<'a> {
    /// The capabilities to show, in the server's order.
    pub visible: Vec<&'a Capability>,
    /// The capabilities that were removed, with the reasons, for the operator.
    pub hidden: Vec<(&'a Capability, DenialReason)>,
    /// The visible capabilities that monitor mode did not remove.
    pub(super) monitored: Vec<(&'a Capability, DenialReason)>,
    ignores_edits: bool,
}

impl FilteredList<'_> {
    /// The definitions to send, one for each visible capability.
    pub fn definitions(&self) -> impl Iterator<Item = &Json> {
        self.visible.iter().map(|capability| {
            if self.ignores_edits { capability.advertised() } else { capability.definition() }
        })
    }

    /// The [`definitions`](Self::definitions) as a JSON array.
    pub fn to_json(&self) -> Json {
        Json::array(self.definitions())
    }
}

pub(super) fn list_capabilities<'c>(
    resolver: Resolver<'_, 'c>,
    kind: Kind,
) -> Result<FilteredList<'c>, DenialReason> {
    let started_at = Instant::now();
    let list = filter_capabilities(resolver, kind);
    resolver.host.0.recorder.record_list(resolver, kind, list.as_ref(), started_at);
    if !resolver.host.is_monitoring() {
        return list;
    }
    let visible =
        resolver.catalog.report().filter(|capability| capability.kind() == kind).collect();
    Ok(FilteredList { visible, ignores_edits: true, ..FilteredList::default() })
}

fn filter_capabilities<'c>(
    resolver: Resolver<'_, 'c>,
    kind: Kind,
) -> Result<FilteredList<'c>, DenialReason> {
    resolver.check_list(kind)?;
    let mut list = FilteredList::default();
    for capability in resolver.catalog.index().iter_distinct(kind) {
        match resolver.check_visibility(capability) {
            Ok(result) => {
                list.visible.push(capability);
                if let Some(decision) =
                    result.monitored.filter(|decision| decision.effect() == Effect::Deny)
                {
                    list.monitored.push((capability, DenialReason::Policy(*decision)));
                }
            }
            Err(reason) => list.hidden.push((capability, reason)),
        }
    }
    Ok(list)
}

pub(super) async fn lookup_capability(
    resolver: Resolver<'_, '_>,
    kind: Kind,
    name: &str,
) -> Result<Arc<Capability>, DenialReason> {
    let started_at = Instant::now();
    let capability =
        resolver.resolve_name(kind, name, &Json::EMPTY_OBJECT).await.and_then(|targets| {
            resolver.check_targets_visible(&targets)?;
            Ok(targets.primary().capability.clone())
        });
    let Err(reason) = capability else { return capability };
    resolver.host.0.recorder.record_denied_lookup(resolver, kind, name, &reason, started_at);
    if resolver.host.is_monitoring() {
        Ok(resolver.get_or_create_stub(kind, name))
    } else {
        Err(reason)
    }
}

pub(super) async fn filter_found_tools(
    resolver: Resolver<'_, '_>,
    definitions: Vec<Json>,
) -> Vec<Json> {
    let Resolver { host, catalog, .. } = resolver;
    if host.is_monitoring() {
        return definitions;
    }
    let mut visible = Vec::new();
    for tool in scan_unlisted_tools(host, catalog.server(), &definitions).await {
        let tool = tool.build();
        let listed = catalog.get(Kind::Tool, tool.name()).unwrap_or(&tool);
        if tool.denial().is_none() && resolver.check_visibility(listed).is_ok() {
            visible.push(tool.definition().clone());
        }
    }
    visible
}
