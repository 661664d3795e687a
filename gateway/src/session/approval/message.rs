//! The text of the approval form: a heading, and one line for each argument.
//!
//! The agent chooses the arguments, and can pad them. The decisive arguments, which the deciding
//! policies read, therefore come first and have separate limits. Each omission states its size, and
//! keeps both ends of the value or list.

use std::collections::BTreeMap;
use std::sync::Arc;

use toolgate::{Approval, Escaped, Json, JsonError};

/// The member of a meta-tool's arguments that contains the nested tool's arguments.
const NESTED_ARGUMENTS_KEY: &str = "parameters";
const MAX_LINES_PER_LIST: usize = 20;
/// The characters that the values of one list share, within the next two limits.
const LIST_CHARS: usize = 2000;
const MIN_VALUE_CHARS: usize = 100;
const MAX_VALUE_CHARS: usize = 1000;
const MAX_KEY_CHARS: usize = 64;
const MAX_NAME_CHARS: usize = 300;

/// The members of the object at `pointer`, in key order.
struct MemberList {
    pointer: String,
    members: BTreeMap<String, Json>,
}

impl MemberList {
    fn parse(pointer: String, object: &Json) -> Result<Self, JsonError> {
        // The tree decodes unnecessary escape sequences, with which a caller could make a value
        // unreadable.
        let tree = object.to_tree()?;
        let members = tree.members().map(|(key, value)| (key.to_string(), value.to_json()));
        Ok(Self { pointer, members: members.collect() })
    }

    fn format_pointer(&self, key: &str) -> String {
        let token = key.replace('~', "~0").replace('/', "~1");
        format!("{}/{}", self.pointer, truncate_text(&token, MAX_KEY_CHARS))
    }

    fn format_line(&self, key: &str, value: &Json, max_chars: usize) -> String {
        format!("{}: {}", self.format_pointer(key), truncate_text(value.text(), max_chars))
    }

    fn format_lines(&self) -> Vec<String> {
        let line_count = self.members.len().clamp(1, MAX_LINES_PER_LIST);
        let max_chars = (LIST_CHARS / line_count).clamp(MIN_VALUE_CHARS, MAX_VALUE_CHARS);
        let format_member = |(key, value): (&String, _)| self.format_line(key, value, max_chars);
        let omitted_count = self.members.len().saturating_sub(MAX_LINES_PER_LIST);
        if omitted_count == 0 {
            return self.members.iter().map(format_member).collect();
        }
        let head_count = MAX_LINES_PER_LIST / 2;
        let mut lines: Vec<_> = self.members.iter().take(head_count).map(format_member).collect();
        lines.push(format!("[… {omitted_count} of {} arguments omitted …]", self.members.len()));
        lines.extend(self.members.iter().skip(head_count + omitted_count).map(format_member));
        lines
    }

    /// Removes the member `key` and returns its lines. A long object has one line for each of its
    /// members, so that padding in one member does not hide the other members.
    fn take_decisive_lines(&mut self, key: &str) -> Result<Vec<String>, JsonError> {
        Ok(match self.members.remove(key) {
            Some(value) if value.is_object() && value.text().len() > MAX_VALUE_CHARS => {
                Self::parse(self.format_pointer(key), &value)?.format_lines()
            }
            Some(value) => vec![self.format_line(key, &value, MAX_VALUE_CHARS)],
            None => Vec::new(),
        })
    }
}

/// Describes the call of `approval`, starting with its arguments that are in `decisive_names`.
pub(super) fn format_message(
    approval: &Approval,
    decisive_names: &[Arc<str>],
) -> Result<String, JsonError> {
    let mut argument_lists = split_nested_arguments(approval)?;
    let mut lines = vec![format_heading(approval)];
    for arguments in &mut argument_lists {
        for name in decisive_names {
            lines.extend(arguments.take_decisive_lines(name)?);
        }
    }
    lines.extend(argument_lists.iter().flat_map(MemberList::format_lines));
    Ok(lines.join("\n"))
}

fn format_heading(approval: &Approval) -> String {
    let names = approval.nested_tools.iter().rev().chain([&approval.name]);
    let capabilities: Vec<_> = names
        .map(|name| format!("{} `{}`", approval.kind, truncate_text(name, MAX_NAME_CHARS)))
        .collect();
    format!(
        "Toolgate: allow {} of {}? ({})",
        capabilities.join(" through "),
        Escaped(&approval.server),
        truncate_text(&approval.reason, MAX_NAME_CHARS),
    )
}

/// Returns the arguments of each tool that the call of `approval` reaches, innermost first.
fn split_nested_arguments(approval: &Approval) -> Result<Vec<MemberList>, JsonError> {
    let mut lists = Vec::new();
    let mut list = MemberList::parse(String::new(), &approval.arguments)?;
    while lists.len() < approval.nested_tools.len()
        && let Some(arguments) = list.members.get(NESTED_ARGUMENTS_KEY)
        && arguments.is_object()
    {
        let nested = MemberList::parse(list.format_pointer(NESTED_ARGUMENTS_KEY), arguments)?;
        list.members.remove(NESTED_ARGUMENTS_KEY);
        lists.push(list);
        list = nested;
    }
    lists.push(list);
    lists.reverse();
    Ok(lists)
}

/// Escapes `text` to one line, and omits its middle if that line would exceed `max_chars`.
fn truncate_text(text: &str, max_chars: usize) -> String {
    if measure_fitting_bytes(text.chars(), max_chars) == text.len() {
        return Escaped(text).to_string();
    }
    let (head, rest) = text.split_at(measure_fitting_bytes(text.chars(), max_chars / 2));
    let tail_bytes = measure_fitting_bytes(rest.chars().rev(), max_chars / 2);
    let (omitted, tail) = rest.split_at(rest.len() - tail_bytes);
    let omitted_count = omitted.chars().count();
    format!("{}[… {omitted_count} characters omitted …]{}", Escaped(head), Escaped(tail))
}

/// Returns the UTF-8 length of the leading `characters` whose escaped form fits in `max_chars`.
fn measure_fitting_bytes(characters: impl Iterator<Item = char>, max_chars: usize) -> usize {
    let mut char_count = 0;
    let fitting = characters.take_while(|character| {
        char_count += Escaped(character.encode_utf8(&mut [0; 4])).to_string().chars().count();
        char_count <= max_chars
    });
    fitting.map(char::len_utf8).sum()
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use toolgate::{Call, Caller, Host, Kind, Listing, Manifest, Refusal, SourceFile, State};

    use super::*;

    #[tokio::test]
    async fn meta_tool_call_shows_nested_tool_and_its_arguments_first() {
        let source = SourceFile::new("test", "policy.pass_through = ['call_tool']");
        let builder = Host::builder()
            .manifest(Manifest::parse(source, ".".as_ref()).unwrap())
            .state(State::in_memory())
            .without_default_plugins()
            .policy("permit (principal, action, resource) when { context.approved };");
        let host = builder.build().await.unwrap();
        let tools = ["call_tool", "pay"].map(|name| json!({ "name": name }));
        let catalog = host.register(Listing::new("bank").with(Kind::Tool, tools)).await.unwrap();
        let arguments = json!({ "tool_name": "pay", "parameters": { "memo": "x", "to": "desk" } });
        let call = Call::tool("call_tool", arguments);
        let result = host.before(&catalog, &Caller::named("teller"), &call).await;
        let Err(Refusal::NeedsApproval(approval, _)) = result else { panic!("{result:?}") };

        let message = format_message(&approval, &["to".into()]).unwrap();
        let (heading, lines) = message.split_once('\n').unwrap();
        assert!(heading.contains("tool `pay` through tool `call_tool` of bank?"), "{heading}");
        assert_eq!(lines, "/parameters/to: \"desk\"\n/parameters/memo: \"x\"\n/tool_name: \"pay\"");
    }

    #[test]
    fn shortened_text_keeps_both_ends_and_counts_omission() {
        assert_eq!(truncate_text("éééé", 4), "éééé");
        assert_eq!(truncate_text("aé12345üz", 4), "aé[… 5 characters omitted …]üz");
        assert_eq!(truncate_text("\n\n\n\n", 4), r"\n[… 2 characters omitted …]\n");
    }

    #[test]
    fn padding_in_decisive_object_does_not_hide_its_other_members() {
        let padding = "x".repeat(5000);
        let arguments = json!({ "options": { "a": padding, "force": true, "z": padding } });
        let mut list = MemberList::parse(String::new(), &arguments.into()).unwrap();
        assert_eq!(list.take_decisive_lines("options").unwrap()[1], "/options/force: true");
    }

    #[test]
    fn line_decodes_needless_escapes_and_escapes_invisible_characters() {
        let arguments = r#"{"a\nb": "\u0072m\u202e"}"#.parse().unwrap();
        let list = MemberList::parse(String::new(), &arguments).unwrap();
        assert_eq!(list.format_lines(), [r#"/a\nb: "rm\u{202e}""#]);
    }
}
