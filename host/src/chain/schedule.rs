//! The order of the hooks that filter a server's text.
//!
//! Hooks run by priority, with one exception. An edit can make a credential unrecognizable, for
//! example by truncating it, so a plugin that needs unedited input also runs before the first other
//! plugin that can edit. An edit can also reveal a credential, for example by decoding it, so the
//! plugin that needs unedited input also keeps its regular step.

use toolgate_core::HookEffects;
use toolgate_sandbox::Hook;

use super::plugin::Plugin;

/// The steps of one hook's pass, in execution order.
pub(super) struct Schedule(Box<[Step]>);

struct Step {
    plugin_index: usize,
    is_repeated: bool,
}

/// One step of a pass.
pub(super) struct ScheduledPlugin<'a> {
    pub plugin: &'a Plugin,
    /// Whether the pass has another step for `plugin`.
    pub is_repeated: bool,
}

impl Schedule {
    /// Schedules the entries of `plugins` that export `hook`. The entries are sorted by priority.
    pub(super) fn new(plugins: &[Plugin], hook: Hook) -> Self {
        let exporters = || plugins.iter().enumerate().filter(|(_, plugin)| plugin.has_hook(hook));
        let first_editor_index = exporters()
            .find(|(_, plugin)| plugin.can_edit() && !plugin.needs_unedited_input())
            .map_or(plugins.len(), |(index, _)| index);
        let create_steps = || {
            exporters().map(|(plugin_index, plugin)| Step {
                plugin_index,
                is_repeated: plugin_index > first_editor_index && plugin.needs_unedited_input(),
            })
        };
        let steps = create_steps()
            .filter(|step| step.plugin_index < first_editor_index)
            .chain(create_steps().filter(|step| step.is_repeated))
            .chain(create_steps().filter(|step| step.plugin_index >= first_editor_index));
        Self(steps.collect())
    }

    /// Iterates over the steps. `plugins` must be the slice that the schedule was created from.
    pub(super) fn iter<'a>(
        &'a self,
        plugins: &'a [Plugin],
    ) -> impl Iterator<Item = ScheduledPlugin<'a>> {
        self.0.iter().filter_map(|step| {
            let plugin = plugins.get(step.plugin_index)?;
            Some(ScheduledPlugin { plugin, is_repeated: step.is_repeated })
        })
    }
}

/// The hook calls of repeated plugins since the last edit in a pass. Repeating one of them would
/// only duplicate its findings.
#[derive(Default)]
pub(super) struct CompletedCalls<'a>(Vec<CompletedCall<'a>>);

#[derive(PartialEq)]
struct CompletedCall<'a> {
    plugin_name: &'a str,
    target_index: usize,
}

impl<'a> CompletedCalls<'a> {
    pub(super) fn contains(&self, step: &ScheduledPlugin<'a>, target_index: usize) -> bool {
        self.0.contains(&CompletedCall { plugin_name: step.plugin.name(), target_index })
    }

    pub(super) fn record_call(
        &mut self,
        step: &ScheduledPlugin<'a>,
        target_index: usize,
        effects: &HookEffects,
    ) {
        if effects.edited.is_some() {
            self.0.clear();
        }
        if step.is_repeated {
            self.0.push(CompletedCall { plugin_name: step.plugin.name(), target_index });
        }
    }
}
