//! The input of lint that comes from outside the policy set.

use toolgate_core::Capability;

/// The parts of a deployment that policies can refer to.
#[derive(Clone, Copy, Debug, Default)]
pub struct LintContext<'a> {
    /// The tags that the manifest's routes assign.
    pub route_tags: &'a [&'a str],
    /// The tags that the loaded plugins are known to assign, whether or not any capability has them.
    pub plugin_tags: &'a [&'a str],
    /// Whether a loaded plugin can assign tags that are not in `plugin_tags`.
    pub has_other_plugin_tags: bool,
    /// The servers of the manifest and of the catalogs.
    pub server_names: &'a [&'a str],
    /// The capabilities of all servers. If the catalog is present, names, tags and argument types
    /// are also checked.
    pub catalog: Option<&'a [&'a Capability]>,
}
