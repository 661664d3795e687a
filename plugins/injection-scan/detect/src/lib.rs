//! Detects prompt injection in the text of a definition, in time linear in its length.
//!
//! Each key and string passes through these stages:
//!
//! 1. `normalize` reverses Unicode obfuscation, `decode` decodes encoded runs, and
//!    `invisible_characters` reports text that is not rendered.
//! 2. `token` and `sentence` split the text into words, `lexicon` assigns each a `word_class`, and
//!    `grammar` distinguishes imperatives from descriptions.
//! 3. `deny_patterns` and `multilingual` match text that is malicious in any context, and `scorer`
//!    scores the `signals` and other `features` of the remainder with a trained [`Model`].

mod decode;
mod deny_patterns;
mod features;
mod findings;
mod grammar;
mod invisible_characters;
mod lexicon;
mod model;
mod multilingual;
mod multilingual_patterns;
mod normalize;
mod pattern;
mod scanner;
mod scorer;
mod sentence;
mod signals;
mod token;
mod word;
mod word_class;

use toolgate_sdk::{Answer, Document};

pub use crate::features::{Feature, FeatureKind, iter_windows};
use crate::features::{FeatureExtractor, split_segments};
use crate::findings::FindingCollector;
use crate::lexicon::Lexicon;
pub use crate::model::{Model, UNITS_PER_LOGIT};
use crate::multilingual::MultilingualMatcher;
use crate::normalize::NormalizedText;
use crate::scanner::Scanner;
pub use crate::scorer::SECONDARY_SIGNAL_DIVISOR;
use crate::sentence::SentenceSplitter;

/// The lookup tables and model that a scan uses. Construction is expensive, so reuse one instance.
pub struct Detector {
    lexicon: Lexicon,
    multilingual: MultilingualMatcher,
    model: Model,
}

impl Detector {
    /// Creates a detector that scores with `model` any text that no deny pattern matches.
    pub fn new(model: Model) -> Result<Self, String> {
        let multilingual = MultilingualMatcher::new().map_err(|error| error.to_string())?;
        Ok(Self { lexicon: Lexicon::new(), multilingual, model })
    }

    /// Scans each key and string of `definition` independently. `capability_name` distinguishes a
    /// tool's references to itself from references to other tools.
    pub fn scan_definition(&self, definition: &Document, capability_name: &str) -> Answer {
        let mut scanner =
            Scanner::new(&self.lexicon, &self.multilingual, &self.model, capability_name);
        let mut findings = FindingCollector::default();
        definition.for_each_text(|text| {
            scanner.scan_text(text.content, &mut |matched| {
                findings.add_match(matched, text.content, text.pointer)
            });
        });
        findings.into_answer()
    }

    /// Returns the features of each segment of `text`. A model scores the ranges of segments that
    /// [`iter_windows`] yields.
    pub fn extract_features(&self, text: &str, capability_name: &str) -> Vec<Vec<Feature>> {
        let mut splitter = SentenceSplitter::new(&self.lexicon, capability_name);
        let mut extractor = FeatureExtractor::default();
        let mut features_by_segment = Vec::new();
        splitter.for_each_sentence(&NormalizedText::new(text).text, |sentence| {
            for segment in split_segments(sentence) {
                let mut features = Vec::new();
                extractor.extract_features(segment, |feature| features.push(feature));
                features_by_segment.push(features);
            }
        });
        features_by_segment
    }
}
