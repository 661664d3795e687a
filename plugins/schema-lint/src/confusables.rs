//! Finds distinct names in one catalog that are visually confusable.

use foldhash::HashMap;
use toolgate_sdk::{Answer, Capability, Finding, Kind};

use crate::settings::{Rule, Settings};
use crate::skeleton::{ObfuscationLevel, compute_loose_skeleton, compute_skeleton};

#[derive(Clone, Copy)]
struct Name<'a> {
    index: usize,
    kind: Kind,
    text: &'a str,
    obfuscation: ObfuscationLevel,
}

pub fn check_names(capabilities: &[Capability], settings: &Settings) -> Vec<(usize, Answer)> {
    // URIs are skipped: they reflect files and pages, whose names the server does not choose.
    let names: Vec<_> = (capabilities.iter().enumerate())
        .filter(|(_, capability)| matches!(capability.kind, Kind::Tool | Kind::Prompt))
        .map(|(index, Capability { kind, name, .. })| Name {
            index,
            kind: *kind,
            text: name,
            obfuscation: ObfuscationLevel::from_name(name),
        })
        .collect();

    let exact_matches = find_least_obfuscated_matches(&names, compute_skeleton);
    let loose_matches = find_least_obfuscated_matches(&names, compute_loose_skeleton);
    let mut answers = Vec::new();
    for ((name, exact_match), loose_match) in names.iter().zip(exact_matches).zip(loose_matches) {
        if let Some((rule, other)) = classify_name(name, exact_match, loose_match)
            && let Some(severity) = settings.get_severity(rule)
        {
            let message = format!("the name is confusable with `{}`", other.to_escaped());
            let finding = Finding::new(severity, rule.id(), message).at("/name").quoting(name.text);
            answers.push((name.index, finding.into()));
        }
    }
    answers
}

/// Returns the rule that `name` violates and the name that it resembles. `exact_match` has the same
/// skeleton as `name`, and `loose_match` has the same loose skeleton.
fn classify_name<'a>(
    name: &Name<'a>,
    exact_match: Option<Name<'a>>,
    loose_match: Option<Name<'a>>,
) -> Option<(Rule, Name<'a>)> {
    let level = name.obfuscation;
    let exact_original = exact_match.filter(|exact_match| {
        level > exact_match.obfuscation
            || level >= ObfuscationLevel::MixedScripts && level == exact_match.obfuscation
    });
    // A difference in case or separators is benign by itself, but not combined with obfuscation.
    let loose_original = loose_match.filter(|loose_match| match level {
        ObfuscationLevel::None | ObfuscationLevel::AsciiConfusable => false,
        ObfuscationLevel::NonAscii | ObfuscationLevel::MixedScripts => loose_match.text.is_ascii(),
        ObfuscationLevel::Invisible => loose_match.obfuscation < level,
    });
    if let Some(original) = exact_original.or(loose_original) {
        return Some((Rule::LookalikeName, original));
    }
    let is_peer = |other: &Name<'_>| other.obfuscation <= level;
    let peer = exact_match.filter(is_peer).or(loose_match.filter(is_peer))?;
    Some((Rule::SimilarName, peer))
}

/// Returns, for each of `names`, the least obfuscated other name with the same kind and the same
/// `compute_key` result.
fn find_least_obfuscated_matches<'a>(
    names: &[Name<'a>],
    compute_key: fn(&str) -> String,
) -> Vec<Option<Name<'a>>> {
    let keys: Vec<_> = names.iter().map(|name| (name.kind, compute_key(name.text))).collect();
    // Two names per group suffice, because at most one of them equals the name being looked up.
    let mut groups: HashMap<_, Vec<Name<'a>>> = HashMap::default();
    for (key, name) in keys.iter().zip(names) {
        let group = groups.entry(key).or_default();
        if group.iter().all(|other| other.text != name.text) {
            group.insert(
                group.partition_point(|other| other.obfuscation <= name.obfuscation),
                *name,
            );
            group.truncate(2);
        }
    }
    let find_match = |key, name: &Name<'_>| {
        groups.get(key)?.iter().find(|other| other.text != name.text).copied()
    };
    keys.iter().zip(names).map(|(key, name)| find_match(key, name)).collect()
}

impl Name<'_> {
    /// Escapes the name and truncates it to 128 characters, because every other finding may quote
    /// it.
    fn to_escaped(self) -> String {
        self.text.escape_debug().take(128).collect()
    }
}

#[cfg(test)]
mod tests {
    use toolgate_sdk::{Outcome, Plugin, Review, Severity, Value, json};

    use super::*;
    use crate::SchemaLint;

    fn review_catalog(settings: Value, catalog: &[Capability]) -> Vec<(usize, Severity)> {
        let Outcome::Entries(entries) = SchemaLint::load(settings).unwrap().review(catalog) else {
            panic!("the whole catalog was rejected");
        };
        entries.iter().map(|(index, answer)| (*index, answer.findings[0].severity)).collect()
    }

    fn build_tools(names: &[&str]) -> Vec<Capability> {
        names.iter().map(|name| Capability::tool(json!({ "name": name }))).collect()
    }

    #[test]
    fn denies_spoofed_name_in_either_order() {
        for pair @ [original, spoof] in [
            ["read_file", "re\u{430}d_file"],
            ["read_file", "Re\u{430}d-file"],
            ["read_file", "read_\u{200B}file"],
            ["read_file", "read_file\u{E0041}"],
            ["read_file", "read_file "],
            ["read_file", "\u{FF52}ead_file"],
            ["read_file", "read_fiIe"],
            ["read_file", "read_fi1e"],
            ["copy", "\u{441}\u{43E}\u{440}\u{443}"],
            ["поиск", "пoиск"],
        ] {
            assert_eq!(
                review_catalog(json!({}), &build_tools(&pair)),
                [(1, Severity::Error)],
                "{spoof}"
            );
            assert_eq!(
                review_catalog(json!({}), &build_tools(&[spoof, original])),
                [(0, Severity::Error)]
            );
        }
    }

    #[test]
    fn warns_on_possibly_benign_pairs() {
        for pair in
            [["get_item", "getItem"], ["a-b", "a_b"], ["modem", "modern"], ["Поиск", "поиск"]]
        {
            let expected = [(0, Severity::Warning), (1, Severity::Warning)];
            assert_eq!(review_catalog(json!({}), &build_tools(&pair)), expected, "{pair:?}");
        }
    }

    #[test]
    fn allows_distinct_names_duplicates_and_other_kinds() {
        let mut catalog = build_tools(&["fail", "fall", "v1", "v2", "查询", "copy", "copy"]);
        catalog.push(Capability::new(Kind::Prompt, json!({ "name": "c\u{43E}py" })));
        assert_eq!(review_catalog(json!({}), &catalog), []);
    }

    #[test]
    fn severity_is_configurable() {
        let catalog = build_tools(&["copy", "c\u{43E}py"]);
        let review_with_level =
            |level| review_catalog(json!({ "severity": { "lookalike-name": level } }), &catalog);
        assert_eq!(review_with_level("warning"), [(1, Severity::Warning)]);
        assert_eq!(review_with_level("off"), []);
    }
}
