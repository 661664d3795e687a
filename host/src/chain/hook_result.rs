//! Validation of a hook's output against the limits and the plugin's grants and mode.

use std::cmp::Reverse;

use toolgate_core::escape::truncate_utf8;
use toolgate_core::json::{JsonEdit, JsonValue};
use toolgate_core::{
    Finding, HookEffects, Json, Kind, Limits, Mode, Severity, Verdict, parse_definition,
};
use toolgate_sandbox::{PluginError, wit};

use super::plugin::{MAX_IDENTIFIER_BYTES, Plugin, is_identifier};
use crate::manifest::{Grant, OnError};

const MAX_TAGS: usize = 64;
const MAX_TAG_BYTES: usize = 128;
const MAX_FINDINGS: usize = 100;
const MAX_TEXT_BYTES: usize = 1000;
/// The size of the largest document that is parsed to detect edits without effect.
const MAX_TREE_COMPARISON_BYTES: usize = 64 << 10;
const NAME_KEYS: [&str; 3] = ["name", "uri", "uriTemplate"];

/// The document that a hook received, to which its edits apply.
#[derive(Clone, Copy)]
pub(super) enum HookInput<'a> {
    Definition(Kind, &'a Json),
    /// The arguments or the reply of a call, or a server message.
    Payload(&'a Json),
    /// A whole catalog, which cannot be edited.
    Catalog,
}

/// The validated output of one hook call.
#[derive(Clone)]
pub(super) struct HookResult {
    pub effects: HookEffects,
    /// A failure can be transient, so a failed result must not be cached.
    pub has_failed: bool,
}

impl HookResult {
    pub(super) fn from_output(
        plugin: &Plugin,
        output: Result<wit::Answer, PluginError>,
        input: HookInput<'_>,
        limits: &Limits,
    ) -> Self {
        // A denial is enforced even if the rest of the output is invalid and `on_error` is `skip`.
        let on_error = match &output {
            Ok(wit::Answer { verdict: wit::Verdict::Deny, .. }) => OnError::Deny,
            _ => plugin.entry().on_error,
        };
        let validated = output.and_then(|answer| {
            validate_answer(plugin, answer, input, limits).map_err(PluginError::InvalidOutput)
        });
        let has_failed = validated.is_err();
        let effects = validated.unwrap_or_else(|error| report_failure(plugin, &error, on_error));
        let effects = match plugin.entry().mode {
            Mode::Enforce => effects,
            Mode::Monitor => convert_to_monitored(plugin, effects),
        };
        Self { effects, has_failed }
    }
}

/// The error message contains no text from the plugin.
fn validate_answer(
    plugin: &Plugin,
    answer: wit::Answer,
    input: HookInput<'_>,
    limits: &Limits,
) -> Result<HookEffects, String> {
    let wit::Answer { verdict, tags, findings } = answer;
    validate_tags(&tags)?;
    let findings = convert_findings(plugin, findings, &verdict)?;
    let mut effects = HookEffects { tags, findings, ..HookEffects::default() };
    match verdict {
        wit::Verdict::Deny if effects.denial().is_none() => {
            let message = "the plugin denied without a finding".into();
            effects.findings.push(Finding::new(plugin.name(), Severity::Error, "denied", message));
        }
        wit::Verdict::Modify(_) if !plugin.entry().is_granted(Grant::Modify) => {
            return Err("the plugin returned edits without the grant `modify`".into());
        }
        wit::Verdict::Modify(edits) => effects.edited = apply_edits(edits, input, limits)?,
        _ => {}
    }
    if effects.edited.is_some() {
        effects.edited_by.push(plugin.name().into());
    }
    Ok(effects)
}

fn validate_tags(tags: &[String]) -> Result<(), String> {
    if tags.len() > MAX_TAGS {
        return Err(format!("the plugin returned {} tags; the maximum is {MAX_TAGS}", tags.len()));
    }
    let is_valid = |tag: &String| {
        (1..=MAX_TAG_BYTES).contains(&tag.len())
            && !tag.contains(|character: char| character.is_whitespace() || character.is_control())
    };
    match tags.iter().position(|tag| !is_valid(tag)) {
        Some(index) => Err(format!(
            "the tag at index {index} must be 1 to {MAX_TAG_BYTES} bytes without whitespace or control characters"
        )),
        None => Ok(()),
    }
}

/// Keeps the `MAX_FINDINGS` most severe findings. Only a `verdict` of `Deny` can carry an error.
fn convert_findings(
    plugin: &Plugin,
    mut findings: Vec<wit::Finding>,
    verdict: &wit::Verdict,
) -> Result<Vec<Finding>, String> {
    if let Some(index) = findings.iter().position(|finding| !is_identifier(&finding.rule)) {
        return Err(format!(
            "the rule id of the finding at index {index} must be 1 to {MAX_IDENTIFIER_BYTES} letters, digits and `-_.:`"
        ));
    }
    let get_severity = |finding: &wit::Finding| match (finding.severity, verdict) {
        (wit::Severity::Error, wit::Verdict::Deny) => Severity::Error,
        (wit::Severity::Error | wit::Severity::Warning, _) => Severity::Warning,
        (wit::Severity::Info, _) => Severity::Info,
    };
    findings.sort_by_key(|finding| Reverse(get_severity(finding)));
    let convert = |output: wit::Finding| {
        let severity = get_severity(&output);
        let message = truncate_utf8(output.message, MAX_TEXT_BYTES);
        let mut finding = Finding::new(plugin.name(), severity, &output.rule, message);
        finding.pointer = truncate_utf8(output.pointer, MAX_TEXT_BYTES);
        finding.passage = output.passage.map(|passage| truncate_utf8(passage, MAX_TEXT_BYTES));
        finding
    };
    Ok(findings.into_iter().take(MAX_FINDINGS).map(convert).collect())
}

/// Returns the edited document, or `None` if `edits` change nothing.
fn apply_edits(
    edits: Vec<wit::Edit>,
    input: HookInput<'_>,
    limits: &Limits,
) -> Result<Option<Json>, String> {
    let (HookInput::Definition(_, document) | HookInput::Payload(document)) = input else {
        return Err("a review hook cannot return edits".into());
    };
    let edits =
        edits.iter().map(|edit| JsonEdit { pointer: &edit.pointer, value: edit.value.as_deref() });
    let edited = document.apply_edits(edits, limits.depth).map_err(|error| error.to_string())?;
    if get_type_name(&edited) != get_type_name(document) {
        return Err("the edits change the document's JSON type".into());
    }
    if let HookInput::Definition(kind, _) = input {
        let names = parse_names(document).into_iter().zip(parse_names(&edited));
        if let Some((key, _)) = NAME_KEYS.iter().zip(names).find(|(_, (old, new))| old != new) {
            return Err(format!("the edits change the definition's `{key}`"));
        }
        parse_definition(kind, &edited, limits)
            .map_err(|_| "the edited definition is malformed, or exceeds `limits.definition`")?;
    } else if edited.text().len() > limits.message {
        return Err(format!(
            "the edited message exceeds `limits.message` ({} bytes)",
            limits.message
        ));
    }
    Ok((!is_unchanged(document, &edited)).then_some(edited))
}

fn get_type_name(document: &Json) -> &'static str {
    match document.text().as_bytes().first() {
        Some(b'{') => "object",
        Some(b'[') => "array",
        Some(b'"') => "string",
        Some(b't' | b'f') => "boolean",
        Some(b'n') => "null",
        _ => "number",
    }
}

/// Returns the value of each of `NAME_KEYS` in `definition`.
fn parse_names(definition: &Json) -> [Option<JsonValue>; NAME_KEYS.len()] {
    let members = definition.members(&[]).ok();
    NAME_KEYS.map(|key| members.as_ref()?.get(key)?.to_tree().ok())
}

/// Compares by value where the trees are small, and otherwise by text.
fn is_unchanged(original: &Json, edited: &Json) -> bool {
    let parse_small = |json: &Json| {
        (json.text().len() <= MAX_TREE_COMPARISON_BYTES).then(|| json.to_tree().ok()).flatten()
    };
    original == edited
        || parse_small(original).is_some_and(|tree| Some(tree) == parse_small(edited))
}

fn report_failure(plugin: &Plugin, error: &PluginError, on_error: OnError) -> HookEffects {
    tracing::warn!("plugin `{}` failed: {error}", plugin.name());
    let (severity, tags) = match on_error {
        OnError::Deny => (Severity::Error, Vec::new()),
        OnError::Skip => (Severity::Warning, vec![format!("unchecked:{}", plugin.name())]),
    };
    let finding = Finding::new(plugin.name(), severity, Finding::PLUGIN_ERROR, error.to_string());
    HookEffects { tags, findings: vec![finding], ..HookEffects::default() }
}

/// Replaces denials, edits and tags with findings that only describe them.
fn convert_to_monitored(plugin: &Plugin, effects: HookEffects) -> HookEffects {
    let HookEffects { edited, tags, mut findings, .. } = effects;
    let create_note = |message| Finding::new(plugin.name(), Severity::Info, "monitor", message);
    for finding in findings.iter_mut().filter(|finding| finding.is_error()) {
        finding.severity = Severity::Warning;
        finding.would = Some(Verdict::Deny);
        finding.message.insert_str(0, "would deny: ");
    }
    if edited.is_some() {
        let mut note = create_note("would edit".into());
        note.would = Some(Verdict::Modify);
        findings.push(note);
    }
    if !tags.is_empty() {
        findings.push(create_note(format!("would tag {}", tags.join(", "))));
    }
    HookEffects { findings, ..HookEffects::default() }
}
