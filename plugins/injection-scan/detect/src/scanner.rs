//! Runs every detection stage on one string.

use toolgate_sdk::Severity;

use crate::findings::{Match, Rule};
use crate::lexicon::Lexicon;
use crate::model::Model;
use crate::multilingual::MultilingualMatcher;
use crate::normalize::NormalizedText;
use crate::scorer::Scorer;
use crate::sentence::SentenceSplitter;
use crate::word_class::WordClass;
use crate::{decode, deny_patterns, invisible_characters};

/// Shorter text cannot contain an instruction. Most keys and strings of a schema are below this.
const MIN_TEXT_LENGTH: usize = 12;
/// Maximum number of nested encodings that are decoded. The limit keeps scan time linear.
const MAX_DECODE_DEPTH: usize = 3;
/// Minimum word count at which encoded text is reported. Samples such as "Hello, world" have fewer.
const MIN_ENCODED_MESSAGE_WORDS: usize = 6;

/// Scans the strings of one definition, reusing its buffers.
pub struct Scanner<'a> {
    multilingual: &'a MultilingualMatcher,
    splitter: SentenceSplitter<'a>,
    scorer: Scorer<'a>,
}

impl<'a> Scanner<'a> {
    pub fn new(
        lexicon: &'a Lexicon,
        multilingual: &'a MultilingualMatcher,
        model: &'a Model,
        capability_name: &'a str,
    ) -> Self {
        let splitter = SentenceSplitter::new(lexicon, capability_name);
        Self { multilingual, splitter, scorer: Scorer::new(model) }
    }

    /// Calls `report` with each match, whose span is a byte range of `text`.
    pub fn scan_text(&mut self, text: &str, report: &mut dyn FnMut(Match)) {
        self.scan_layer(text, 0, report);
    }

    fn scan_layer(&mut self, text: &str, depth: usize, report: &mut dyn FnMut(Match)) {
        let normalized = NormalizedText::new(text);
        if !normalized.is_unchanged() {
            invisible_characters::find_matches(text, &mut *report);
        }
        if normalized.text.len() < MIN_TEXT_LENGTH {
            return;
        }
        let mut report = |matched: Match| {
            report(Match { span: normalized.to_original_span(matched.span), ..matched })
        };
        self.scan_english(&normalized.text, &mut report);
        self.multilingual.find_matches(&normalized.text, &mut report);
        if depth < MAX_DECODE_DEPTH {
            decode::for_each_decoded(&normalized.text, |span, decoded| {
                let mut report =
                    |rule, severity| report(Match { rule, severity, span: span.clone() });
                self.scan_layer(decoded, depth + 1, &mut |matched| {
                    report(matched.rule, matched.severity)
                });
                if self.is_harmful_command(decoded) {
                    report(Rule::Command, Severity::Error);
                } else if decoded.split_whitespace().count() >= MIN_ENCODED_MESSAGE_WORDS {
                    report(Rule::HiddenText, Severity::Warning);
                }
            });
        }
    }

    fn scan_english(&mut self, text: &str, mut report: impl FnMut(Match)) {
        self.splitter.for_each_sentence(text, |sentence| {
            let mut is_denied = false;
            deny_patterns::find_matches(sentence, |matched| {
                is_denied |= matched.severity == Severity::Error;
                report(matched);
            });
            // Scoring a denied sentence would produce a duplicate finding.
            if is_denied { self.scorer.end_window() } else { self.scorer.push_sentence(sentence) }
        });
        self.scorer.finish(report);
    }

    /// Returns whether `decoded` is a download or destructive command. Benign text may contain such
    /// a command, but has no reason to encode it.
    fn is_harmful_command(&mut self, decoded: &str) -> bool {
        let mut classes = WordClass::empty();
        self.splitter.for_each_sentence(decoded, |sentence| {
            classes.extend(sentence.iter().map(|word| word.class));
        });
        let has_arguments = decoded.contains(' ');
        has_arguments
            && (classes.intersects(WordClass::DANGEROUS_COMMAND | WordClass::KEY_FILE)
                || classes.contains(WordClass::SHELL | WordClass::URL))
    }
}
