//! The manifest of the probe plugin, which acts on trigger words in its input.

use toolgate_tests::NO_DEFAULT_PLUGINS;

/// Returns a manifest that loads the probe plugin, with `keys` added to its entry.
/// Tests share these settings so that the plugin is compiled once.
pub fn format_probe_manifest(keys: &str) -> String {
    let steps = r#"[
        { when = "TAG", tag = "marked" },
        { when = "WARN", warn = "odd" },
        { when = "DENY", deny = "bad" },
        { when = "EDIT", set = ["/edited", true] },
        { when = "RENAME", set = ["/name", "other"] },
        { when = "RETYPE", set = ["", "text"] },
        { when = "BAD-POINTER", remove = "/nothing/here" },
        { when = "SPACED", tag = "two words" },
        { when = "TRAP", fault = "trap" },
        { when = "SPIN", fault = "spin" },
        { when = "SLEEP", fault = "sleep" },
        { when = "EXHAUST-MEMORY", fault = "hoard" },
        { when = "RECURSE", fault = "recurse" },
        { when = "FLOOD-STDERR", fault = "chatter" },
        { when = "FLOOD-LABELS", flood = "tags" },
        { when = "FLOOD-FINDINGS", flood = "findings" },
        { when = "FLOOD-MESSAGE", flood = "message" },
        { when = "SHOW-TAGS", reveal = "tags" },
        { when = "SHOW-CLAIMS", reveal = "claims" },
        { when = "SHOW-COUNT", reveal = "count" },
        { when = "SHOW-CLOCK", reveal = "clock" },
        { when = "SHOW-ENVIRONMENT", reveal = "surroundings" },
    ]"#;
    format!(
        r#"{NO_DEFAULT_PLUGINS}
        [[plugin]]
        source = "probe.wasm"
        {keys}
        settings.register = {steps}
        settings.before = {steps}
        settings.after = {steps}
        settings.review = [
            {{ when = "drop-me", deny = "dropped" }},
            {{ when = "label-me", tag = "reviewed" }},
            {{ when = "reject-all", reject = "rejected" }},
            {{ when = "rewrite-me", set = ["/edited", true] }},
        ]
        "#
    )
}
