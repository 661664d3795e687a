//! The `capabilities` that a server declares, of which only the supported capabilities are visible
//! to a client.

use toolgate::manifest::Manifest;
use toolgate::{Json, JsonObject};

const SKILLS_EXTENSION: &str = "io.modelcontextprotocol/skills";
const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";
/// The members of `capabilities` that hold further capabilities.
const GROUP_KEYS: &[&str] = &["extensions", "experimental"];
/// The capabilities whose methods are relayed, or that define no method.
const SUPPORTED_CAPABILITIES: &[&str] = &[
    "tools",
    "prompts",
    "resources",
    "logging",
    "completions",
    "tasks",
    SKILLS_EXTENSION,
    TASKS_EXTENSION,
    "io.modelcontextprotocol/ui",
    "io.modelcontextprotocol/oauth-client-credentials",
    "io.modelcontextprotocol/enterprise-managed-authorization",
];
/// The words that unrelated capabilities and methods have in common.
const GENERIC_WORDS: &[&str] =
    &["", "com", "dev", "io", "net", "org", "mcp", "modelcontextprotocol", "notifications"];

/// Removes each capability from `result` whose methods a session rejects.
pub(crate) fn remove_unsupported(result: &mut JsonObject, manifest: &Manifest) {
    retain_capabilities(result, |name| {
        SUPPORTED_CAPABILITIES.contains(&name) || has_allowed_methods(name, manifest)
    });
}

/// Removes the capabilities for tasks from `result`.
pub(crate) fn remove_tasks(result: &mut JsonObject) {
    retain_capabilities(result, |name| name != "tasks" && name != TASKS_EXTENSION);
}

/// Returns whether the `result` of `initialize` or `server/discover` declares the Skills extension.
pub(crate) fn declares_skills(result: &JsonObject) -> bool {
    let parse_member = |object: &JsonObject, key| object.get(key)?.members(&[]).ok();
    parse_member(result, "capabilities")
        .and_then(|capabilities| parse_member(&capabilities, "extensions"))
        .is_some_and(|extensions| extensions.get_non_null(SKILLS_EXTENSION).is_some())
}

/// Returns whether `proxy.allow_methods` has a glob for the methods of the capability `name`.
///
/// A capability does not declare its methods, so a glob applies if it matches `name` or shares a
/// word with that name, as `events/*` does with `io.modelcontextprotocol/events`.
fn has_allowed_methods(name: &str, manifest: &Manifest) -> bool {
    manifest.proxy.allow_methods.iter().any(|glob| {
        glob.matches(name)
            || split_words(glob.as_str())
                .any(|word| split_words(name).any(|other| word.eq_ignore_ascii_case(other)))
    })
}

fn split_words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|character: char| !character.is_alphanumeric());
    words.filter(|word| !GENERIC_WORDS.contains(word))
}

fn retain_capabilities(result: &mut JsonObject, is_retained: impl Fn(&str) -> bool) {
    let Some(capabilities) = result.get_non_null("capabilities") else { return };
    let filtered = retain_members(capabilities, |name, value| {
        if GROUP_KEYS.contains(&name) {
            Some(retain_members(value, |name, value| is_retained(name).then(|| value.clone())))
        } else {
            is_retained(name).then(|| value.clone())
        }
    });
    result.set("capabilities", filtered);
}

/// Maps the members of `object` with `filter`. Returns `object` itself if nothing changes, and an
/// empty object if its keys are ambiguous.
fn retain_members(object: &Json, filter: impl Fn(&str, &Json) -> Option<Json>) -> Json {
    if !object.is_object() {
        return object.clone();
    }
    let Ok(members) = object.members(&[]) else { return Json::EMPTY_OBJECT };
    let filtered: JsonObject = members
        .iter()
        .filter_map(|(key, value)| Some((key.to_owned(), filter(key, value)?)))
        .collect();
    if filtered == members { object.clone() } else { filtered.into() }
}
