//! The server prefix that agentgateway adds to each name when a backend has several servers.
//!
//! | Unprefixed | Prefixed with `bank` |
//! |---|---|
//! | The tool or prompt `pay` | `bank_pay` |
//! | `ui://app` | `ui://bank+app` |
//! | `skill://pay/SKILL.md` | `skill://bank/pay/SKILL.md` |
//! | Any other URI, such as `file:///a` | `bank+file:///a` |

use toolgate::{Json, Kind};

const APP_SCHEME: &str = "ui://";
const SKILL_SCHEME: &str = "skill://";

/// Whether the gateway has prefixed the names on a page.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Prefixing {
    Prefixed,
    Unprefixed,
}

/// A name, split at the position where the gateway inserts the server and `separator`.
struct NameParts<'a> {
    head: &'a str,
    separator: char,
    tail: &'a str,
}

impl<'a> NameParts<'a> {
    fn parse(kind: Kind, name: &'a str) -> Self {
        if matches!(kind, Kind::Tool | Kind::Prompt) {
            Self { head: "", separator: '_', tail: name }
        } else if let Some(tail) = name.strip_prefix(SKILL_SCHEME) {
            Self { head: SKILL_SCHEME, separator: '/', tail }
        } else if let Some((head, tail)) = name.split_at_checked(APP_SCHEME.len())
            && head.eq_ignore_ascii_case(APP_SCHEME)
        {
            Self { head, separator: '+', tail }
        } else {
            Self { head: "", separator: '+', tail: name }
        }
    }
}

/// Returns the server in `name`, and the unprefixed name.
fn split_name(kind: Kind, name: &str) -> Option<(&str, String)> {
    let NameParts { head, separator, tail } = NameParts::parse(kind, name);
    let (server, unprefixed_tail) = tail.split_once(separator)?;
    Some((server, format!("{head}{unprefixed_tail}")))
}

/// Returns the unprefixed name, or `None` if `name` does not have the prefix of `server`.
pub(super) fn strip_server(kind: Kind, server: &str, name: &str) -> Option<String> {
    let (prefix, unprefixed_name) = split_name(kind, name)?;
    (prefix == server).then_some(unprefixed_name)
}

/// Returns `false` for a URI without a scheme, which the gateway never prefixes.
pub(super) fn is_prefixable(kind: Kind, name: &str) -> bool {
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|first: char| first.is_ascii_alphabetic())
            && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
    };
    matches!(kind, Kind::Tool | Kind::Prompt)
        || name.split_once(':').is_some_and(|(scheme, _)| is_scheme(scheme))
}

pub(super) fn parse_name(kind: Kind, definition: &Json) -> Option<String> {
    let key = kind.name_key()?;
    definition.members(&[key]).ok()?.get(key)?.to()
}

/// Returns the server of a prefixed `definition`, and the definition under its unprefixed name.
pub(super) fn split_definition(kind: Kind, definition: &Json) -> Option<(String, Json)> {
    let key = kind.name_key()?;
    let members = definition.members(&[key]).ok()?;
    let name: String = members.get(key)?.to()?;
    let (server, unprefixed_name) = split_name(kind, &name)?;
    Some((server.into(), members.with(key, Json::string(&unprefixed_name)).into()))
}

/// Reverses [`split_definition`].
pub(super) fn prefix_definition(kind: Kind, server: &str, definition: &Json) -> Option<Json> {
    let key = kind.name_key()?;
    let members = definition.members(&[key]).ok()?;
    let name: String = members.get(key)?.to()?;
    Some(members.with(key, Json::string(&prefix_name(kind, server, &name))).into())
}

/// Reverses [`strip_server`].
pub(super) fn prefix_name(kind: Kind, server: &str, name: &str) -> String {
    let NameParts { head, separator, tail } = NameParts::parse(kind, name);
    format!("{head}{server}{separator}{tail}")
}
