//! Normalization of resource URIs, and matching against URI templates.

use std::collections::BTreeSet;

use fluent_uri::UriRef;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use regex::Regex;
use url::Url;

/// Characters that servers leave unescaped in a URI, although RFC 3986 forbids them.
const TOLERATED_CHARACTERS: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'[')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// A server might resolve the URI to something other than its normal form.
#[derive(Debug, Eq, PartialEq)]
pub struct AmbiguousUriError;

/// Returns the RFC 3986 normal form of `uri`, or `None` if `uri` is already in that form.
///
/// # Errors
///
/// Fails if servers could disagree on the resource that `uri` names.
pub fn normalize(uri: &str) -> Result<Option<String>, AmbiguousUriError> {
    if let Ok(parsed) = UriRef::parse(uri) {
        let normalized = parsed.normalize();
        // A file system resolves `a//..` and a decoded `..%2F` to a higher-level directory than RFC
        // normalization does.
        if has_parent_segment(normalized.path().as_str())
            || (has_parent_segment(parsed.path().as_str()) && parsed.path().as_str().contains("//"))
        {
            return Err(AmbiguousUriError);
        }
        return Ok(Some(normalized.into_string()).filter(|normalized| normalized != uri));
    }
    // `file:///my notes/50% off.txt` is invalid but benign. Such a URI is accepted if
    // normalization would not change it, even in a WHATWG parser, which drops tabs and reads `\` as `/`.
    let (_, path) = uri.split_once(':').unwrap_or(("", uri));
    let path = path.replace(['\t', '\n', '\r'], "").replace('\\', "/");
    let path = utf8_percent_encode(path.trim_end_matches(' '), TOLERATED_CHARACTERS).to_string();
    let mut parts = path.split('%');
    let mut escaped = format!("x:/{}", parts.next().unwrap_or_default());
    for part in parts {
        let is_escape = part.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
        escaped.extend([if is_escape { "%" } else { "%25" }, part]);
    }
    match UriRef::parse(escaped.as_str()) {
        Ok(parsed)
            if parsed.normalize() == *escaped
                && !has_parent_segment(parsed.path().as_str())
                && !uri.contains(['\t', '\n', '\r']) =>
        {
            Ok(None)
        }
        _ => Err(AmbiguousUriError),
    }
}

fn has_parent_segment(path: &str) -> bool {
    percent_decode_str(path).decode_utf8_lossy().split(['/', '\\']).any(|segment| segment == "..")
}

/// Returns the other URIs that a lenient server could resolve `uri` to: its WHATWG form, which the
/// TypeScript SDK uses for lookups, and the URI of the file that this form opens.
pub fn find_equivalent_forms(uri: &str) -> BTreeSet<String> {
    let Ok(url) = Url::parse(uri) else { return BTreeSet::new() };
    let forms =
        [normalize(url.as_str()).ok().flatten(), normalize_file_url(&url), Some(url.into())];
    forms.into_iter().flatten().filter(|form| form != uri).collect()
}

/// Removes the query, fragment and repeated slashes that a file server ignores. Returns `None` if
/// `url` has none.
fn normalize_file_url(url: &Url) -> Option<String> {
    let has_ignored_part = url.query().or(url.fragment()).is_some()
        || ["//", "%2f", "%2F"].iter().any(|slashes| url.path().contains(slashes));
    let path = (has_ignored_part && url.scheme() == "file").then(|| url.to_file_path().ok())??;
    Url::from_file_path(path).ok().map(String::from)
}

/// An RFC 6570 template, for matching.
#[derive(Debug)]
pub struct UriTemplate {
    strict: Option<Regex>,
    lenient: Option<Regex>,
}

impl UriTemplate {
    /// Compiles `template`.
    pub fn new(template: &str) -> Self {
        let strict = compile_pattern(template, |expression| match expression.chars().next() {
            Some('+') => ".*",
            Some('#') => "(?:#.*)?",
            Some('/') => "(?:/.*)?",
            Some('?' | '&') => "(?:[?&].*)?",
            _ if expression.ends_with('*') => ".*",
            _ => "[^/]*",
        });
        Self { strict, lenient: compile_pattern(template, |_| ".*") }
    }

    /// Whether `uri` is an expansion of the template.
    pub fn matches(&self, uri: &str) -> bool {
        self.strict.as_ref().is_some_and(|pattern| pattern.is_match(uri))
    }

    /// Whether a lenient server could treat `uri` as an expansion of the template.
    pub fn matches_leniently(&self, uri: &str) -> bool {
        self.lenient.as_ref().is_none_or(|pattern| pattern.is_match(uri))
    }
}

/// Returns `None` if `template` exceeds the regex size limit.
fn compile_pattern(template: &str, expand: impl Fn(&str) -> &'static str) -> Option<Regex> {
    let mut pattern = String::from("(?s)^");
    let mut rest = template;
    while let Some((literal, tail)) = rest.split_once('{')
        && let Some((expression, tail)) = tail.split_once('}')
    {
        pattern.extend([&regex::escape(literal), expand(expression)]);
        rest = tail;
    }
    pattern.extend([&regex::escape(rest), "$"]);
    Regex::new(&pattern).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalizes_equivalent_uris_to_one_form() {
        for uri in ["file:///open/../vault/a", "file:///open/%2e%2E/vault/a", "FILE:///%76ault/./a"]
        {
            assert_eq!(normalize(uri), Ok(Some("file:///vault/a".into())), "{uri}");
        }
        assert_eq!(normalize("depot://bay/7?view=full#top"), Ok(None));
    }

    #[test]
    fn accepts_invalid_uri_only_if_normalization_changes_nothing() {
        for uri in ["file:///my notes/50% off [1].txt", r"file://C:\Users\é.txt"] {
            assert_eq!(normalize(uri), Ok(None), "{uri}");
        }
        for uri in ["file:///a b/../c", r"file:///a\..\c", "file:///a/.\t./c", "file:///a b/%63"] {
            assert_eq!(normalize(uri), Err(AmbiguousUriError), "{uri}");
        }
    }

    #[test]
    fn rejects_encoded_parent_segments() {
        for uri in
            ["file:///a/..%2fb", "file:///a/%2e%2e%5Cb", "file:///a//../b", "file:///a b/..%2Fc"]
        {
            assert_eq!(normalize(uri), Err(AmbiguousUriError), "{uri}");
        }
        assert_eq!(normalize("git://repo/feature%2Fx..y?up=../"), Ok(None));
    }

    #[test]
    fn equivalent_forms_include_resolved_file() {
        for uri in
            ["file:%2e//%76ault/a", "file:///vault%2Fa", "file:///vault//a", "file:///vault/a?b"]
        {
            assert!(find_equivalent_forms(uri).contains("file:///vault/a"), "{uri}");
        }
        assert!(find_equivalent_forms("file:///a%40b/").is_empty());
    }

    #[test]
    fn simple_expression_matches_one_segment() {
        let template = UriTemplate::new("db://a.b/{table}{?limit}");
        assert!(template.matches("db://a.b/users?limit=1"));
        assert!(
            !template.matches("db://a.b/users/7") && template.matches_leniently("db://a.b/users/7")
        );
        assert!(!template.matches_leniently("db://aXb/users"));
    }
}
