//! The host's own checks on the names in a catalog.

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};
use toolgate_core::{CapabilityBuilder, Finding, Kind};

/// The name of the tool through which a proxy reports held definitions. No server may use it.
pub const STATUS_TOOL: &str = "toolgate_status";

/// Denies definitions that differ but share a name, since a call could resolve to either
/// definition.
pub(super) fn deny_duplicate_names(capabilities: &mut [CapabilityBuilder]) {
    let mut first_hashes = HashMap::with_capacity(capabilities.len());
    let mut duplicates = HashSet::new();
    for capability in capabilities.iter() {
        if *first_hashes.entry(capability.key()).or_insert(capability.hash()) != capability.hash() {
            duplicates.insert((capability.kind(), capability.name().to_owned()));
        }
    }
    if duplicates.is_empty() {
        return;
    }
    for capability in capabilities.iter_mut().filter(|capability| capability.is_well_formed()) {
        if duplicates.contains(&(capability.kind(), capability.name().to_owned())) {
            let message = format!("a different {} has the same name", capability.kind());
            capability.effects_mut().findings.push(Finding::host_error("duplicate-name", message));
        }
    }
}

pub(super) fn deny_reserved_name(capabilities: &mut [CapabilityBuilder]) {
    for capability in capabilities {
        if capability.kind() == Kind::Tool && unicase::eq(capability.name(), STATUS_TOOL) {
            let message = format!("the name `{STATUS_TOOL}` is reserved for Toolgate");
            capability.effects_mut().findings.push(Finding::host_error("reserved-name", message));
        }
    }
}
