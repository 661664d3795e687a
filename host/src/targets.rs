//! The capabilities that one call reaches.

use std::iter;
use std::sync::Arc;

use toolgate_core::{Capability, Json, JsonError, Kind};

const TOOL_NAME_KEY: &str = "tool_name";
const PARAMETERS_KEY: &str = "parameters";

/// One capability that a call reaches, with the arguments that it receives.
#[derive(Debug)]
pub(crate) struct Target {
    pub capability: Arc<Capability>,
    pub arguments: Json,
    /// Whether `arguments` can name a nested tool, which is then the next target.
    pub is_meta_tool: bool,
    /// The capability's tags and the tags that before hooks added. `None` until a hook adds a tag.
    call_tags: Option<Vec<String>>,
}

impl Target {
    pub(crate) fn new(capability: Arc<Capability>, arguments: Json) -> Self {
        Self { capability, arguments, is_meta_tool: false, call_tags: None }
    }

    /// The tags that select hooks for this call.
    pub(crate) fn tags(&self) -> &[String] {
        self.call_tags.as_deref().unwrap_or(self.capability.tags())
    }

    pub(crate) fn add_tags(&mut self, tags: Vec<String>) {
        if !tags.is_empty() {
            self.call_tags = Some(merge_tags(self.tags(), tags));
        }
    }
}

/// Returns the sorted union of `existing` and `added`.
pub(crate) fn merge_tags(existing: &[String], mut added: Vec<String>) -> Vec<String> {
    added.extend_from_slice(existing);
    added.sort_unstable();
    added.dedup();
    added
}

/// Every capability that a call reaches. Visibility, both hook phases, policy and audit iterate
/// over this one set.
///
/// The primary target is the capability that the caller named. For a read, the other targets are
/// the equivalent forms of its URI. For a meta-tool they are the nested calls, outermost first, and
/// the arguments of each call equal the `parameters` member of the preceding call.
#[derive(Debug)]
pub(crate) struct Targets {
    primary: Target,
    others: Vec<Target>,
}

impl Targets {
    pub(crate) fn new(primary: Target) -> Self {
        Self { primary, others: Vec::new() }
    }

    pub(crate) fn push(&mut self, target: Target) {
        self.others.push(target);
    }

    pub(crate) fn primary(&self) -> &Target {
        &self.primary
    }

    pub(crate) fn other_targets(&self) -> &[Target] {
        &self.others
    }

    pub(crate) fn last(&self) -> &Target {
        self.others.last().unwrap_or(&self.primary)
    }

    /// The tools that a meta-tool call reaches, outermost first.
    pub(crate) fn nested_tools(&self) -> &[Target] {
        if self.primary.is_meta_tool { &self.others } else { &[] }
    }

    pub(crate) fn len(&self) -> usize {
        1 + self.others.len()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Target> {
        iter::once(&self.primary).chain(&self.others)
    }

    fn iter_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut Target> {
        iter::once(&mut self.primary).chain(&mut self.others)
    }

    pub(crate) fn get_mut(&mut self, index: usize) -> Option<&mut Target> {
        self.iter_mut().nth(index)
    }

    /// Replaces the arguments of the target at `index`, and updates the enclosing and nested calls
    /// to match. A read sends no arguments, so an edit to them is ignored.
    ///
    /// # Errors
    ///
    /// Fails if `arguments` would reach other tools than the resolved ones.
    pub(crate) fn set_arguments(&mut self, index: usize, arguments: Json) -> Result<(), JsonError> {
        if self.primary.capability.kind() == Kind::Resource {
            return Ok(());
        }
        let nested_count = self.others.len().saturating_sub(index);
        let mut outermost = arguments;
        for enclosing in self.iter_mut().rev().skip(nested_count + 1) {
            outermost = enclosing.arguments.members(&[])?.with(PARAMETERS_KEY, outermost).into();
        }
        self.primary.arguments = outermost;

        let renamed = || JsonError::Expected("`tool_name` that no plugin has changed");
        let mut nested_call = NestedCall::from_target(&self.primary)?;
        for target in &mut self.others {
            let call = nested_call.filter(|call| call.tool_name == target.capability.name());
            target.arguments = call.ok_or_else(renamed)?.arguments;
            nested_call = NestedCall::from_target(target)?;
        }
        nested_call.map_or(Ok(()), |_| Err(renamed()))
    }

    /// Discards the before hooks' edits to the arguments that will be sent.
    pub(crate) fn restore_arguments(&mut self, original: &Json) {
        // Only the nested calls can fail to parse, and the primary arguments are set before them.
        _ = self.set_arguments(0, original.clone());
    }
}

/// The call that a meta-tool is requested to execute.
pub(crate) struct NestedCall {
    pub tool_name: String,
    pub arguments: Json,
}

impl NestedCall {
    /// Returns `None` if `target` is not a meta-tool, or its arguments name no tool.
    pub(crate) fn from_target(target: &Target) -> Result<Option<Self>, JsonError> {
        if !target.is_meta_tool {
            return Ok(None);
        }
        let members = target.arguments.members(&[TOOL_NAME_KEY, PARAMETERS_KEY])?;
        let arguments = members.get_non_null(PARAMETERS_KEY).cloned().unwrap_or(Json::EMPTY_OBJECT);
        let tool_name = members.get_non_null(TOOL_NAME_KEY).filter(|name| name.text() != r#""""#);
        let Some(tool_name) = tool_name else {
            // ToolHive's optimizer falls back to a `tool_name` inside `parameters`.
            if arguments.is_object()
                && arguments.members(&[TOOL_NAME_KEY])?.get_non_null(TOOL_NAME_KEY).is_some()
            {
                return Err(JsonError::Expected(
                    "`tool_name` beside `parameters`, not inside them",
                ));
            }
            return Ok(None);
        };
        let tool_name = tool_name.to().ok_or(JsonError::Expected("string for `tool_name`"))?;
        if !arguments.is_object() {
            return Err(JsonError::Expected("object for `parameters`"));
        }
        Ok(Some(Self { tool_name, arguments }))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use toolgate_core::{CapabilityBuilder, Limits};

    use super::*;

    fn create_target(name: &str, arguments: Json) -> Target {
        let definition = json!({ "name": name }).into();
        let tool =
            CapabilityBuilder::parse(&"bank".into(), Kind::Tool, &definition, &Limits::default());
        Target { is_meta_tool: name == "call_tool", ..Target::new(tool.build().into(), arguments) }
    }

    fn nest_call(tool_name: &str, parameters: Value) -> Value {
        json!({ "tool_name": tool_name, "parameters": parameters })
    }

    /// Resolves `call_tool` -> `call_tool` -> `pay`.
    fn create_nested_targets() -> Targets {
        let arguments = nest_call("call_tool", nest_call("pay", json!({ "amount": 1 })));
        let mut targets = Targets::new(create_target("call_tool", arguments.into()));
        while let Some(call) = NestedCall::from_target(targets.last()).unwrap() {
            targets.push(create_target(&call.tool_name, call.arguments));
        }
        targets
    }

    #[test]
    fn edit_at_any_depth_updates_every_target() {
        let innermost = json!({ "amount": 2 });
        let middle = nest_call("pay", innermost.clone());
        let expected = [nest_call("call_tool", middle.clone()), middle, innermost];
        for (index, edited) in expected.iter().enumerate() {
            let mut targets = create_nested_targets();
            targets.set_arguments(index, edited.clone().into()).unwrap();
            let actual = targets.iter().map(|target| target.arguments.to::<Value>().unwrap());
            assert_eq!(Vec::from_iter(actual), expected, "index {index}");
        }
    }

    #[test]
    fn rejects_edit_that_changes_reached_tools() {
        for edited in [nest_call("refund", json!({})), json!({})] {
            assert!(create_nested_targets().set_arguments(1, edited.into()).is_err());
        }
        let mut search = Targets::new(create_target("call_tool", Json::EMPTY_OBJECT));
        assert!(search.set_arguments(0, nest_call("pay", json!({})).into()).is_err());
    }
}
