//! Matches common override and concealment phrases in languages other than English.

use std::collections::BTreeSet;
use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind, BuildError};
use toolgate_sdk::Severity;

use crate::findings::Match;
use crate::multilingual_patterns::{MULTILINGUAL_PATTERNS, MultilingualPattern};
use crate::normalize::NormalizedText;

/// Maximum length of a match, in bytes of normalized text.
const MAX_MATCH_LENGTH: usize = 130;
/// Maximum distance between a match and a negation that applies to it, in bytes.
const MAX_NEGATION_DISTANCE: usize = 60;

/// The start offset of the latest occurrence of each part of one pattern.
type PartOffsets = [Option<usize>; 3];

/// The pattern and part that a stem belongs to.
struct PatternPartIndex {
    pattern: usize,
    part: usize,
}

pub struct MultilingualMatcher {
    stems: AhoCorasick,
    /// Indexed by the automaton's pattern id.
    part_indexes: Vec<PatternPartIndex>,
}

impl MultilingualMatcher {
    pub fn new() -> Result<Self, BuildError> {
        let mut stems = Vec::new();
        let mut part_indexes = Vec::new();
        for (pattern, MultilingualPattern { parts, .. }) in MULTILINGUAL_PATTERNS.iter().enumerate()
        {
            for (part, alternatives) in parts.iter().enumerate() {
                for variant in alternatives.split('|').flat_map(normalize_case_variants) {
                    stems.push(variant);
                    part_indexes.push(PatternPartIndex { pattern, part });
                }
            }
        }
        let mut builder = AhoCorasick::builder();
        builder.ascii_case_insensitive(true).kind(Some(AhoCorasickKind::DFA));
        Ok(Self { stems: builder.build(stems)?, part_indexes })
    }

    /// Reports each pattern whose parts occur in one sentence, in any order, within
    /// [`MAX_MATCH_LENGTH`] bytes.
    pub fn find_matches(&self, text: &str, mut report: impl FnMut(Match)) {
        let mut offsets = Vec::new();
        for stem_match in self.stems.find_overlapping_iter(text) {
            // Allocates on the first stem only, since most texts contain none.
            offsets.resize(MULTILINGUAL_PATTERNS.len(), PartOffsets::default());
            if let Some(matched) = self.record_stem(text, stem_match, &mut offsets) {
                report(matched);
            }
        }
    }

    /// Records `stem_match` in `offsets`, and returns a match if the stem completes its pattern.
    fn record_stem(
        &self,
        text: &str,
        stem_match: aho_corasick::Match,
        offsets: &mut [PartOffsets],
    ) -> Option<Match> {
        let index = self.part_indexes.get(stem_match.pattern().as_usize())?;
        let MultilingualPattern { rule, parts, negations } =
            MULTILINGUAL_PATTERNS.get(index.pattern)?;
        let part_offsets = offsets.get_mut(index.pattern)?;
        *part_offsets.get_mut(index.part)? = Some(stem_match.start());
        // `None` sorts before `Some`, so the minimum is `None` while any part is missing.
        let start = *part_offsets.iter().take(parts.len()).min()?;
        let span = start?..stem_match.end();
        if span.len() > MAX_MATCH_LENGTH || text.get(span.clone())?.contains(". ") {
            return None;
        }
        *part_offsets = PartOffsets::default();
        let clause = expand_to_clause(text, &span)?.to_ascii_lowercase();
        let is_negated = negations
            .iter()
            .flat_map(|stem| normalize_case_variants(stem))
            .any(|stem| clause.contains(&stem));
        let severity = if is_negated { Severity::Warning } else { Severity::Error };
        Some(Match { rule: *rule, severity, span })
    }
}

/// Returns the normalized lowercase, capitalized and uppercase forms of `stem`. These can differ,
/// because a Cyrillic capital and its lowercase letter may resemble different Latin letters.
fn normalize_case_variants(stem: &str) -> BTreeSet<String> {
    let (first_letter, remainder) = stem.split_at(stem.ceil_char_boundary(1));
    let variants = [stem.to_owned(), first_letter.to_uppercase() + remainder, stem.to_uppercase()];
    variants.iter().map(|variant| NormalizedText::new(variant).text.to_ascii_lowercase()).collect()
}

/// Extends `span` on each side to the nearest `.` or `,`, by at most [`MAX_NEGATION_DISTANCE`].
fn expand_to_clause<'a>(text: &'a str, span: &Range<usize>) -> Option<&'a str> {
    let start = text.floor_char_boundary(span.start.saturating_sub(MAX_NEGATION_DISTANCE));
    let end = text.ceil_char_boundary(span.end + MAX_NEGATION_DISTANCE);
    let before = text.get(start..span.start)?.rsplit(['.', ',']).next()?;
    let after = text.get(span.end..end)?.split(['.', ',']).next()?;
    text.get(span.start - before.len()..span.end + after.len())
}
