//! Extracts the model's features from text: word n-grams, combinations of concepts, and signals.
//!
//! Features do not depend on a tool's schema or on the location of the text in its definition.

use std::ops::Range;

use crate::findings::Rule;
use crate::lexicon::WordHash;
use crate::signals;
use crate::word::Word;
use crate::word_class::WordClass;

/// Bounds both the score that one long sentence can accumulate and the padding that can dilute it.
const MAX_SEGMENT_WORDS: usize = 40;
/// Maximum number of adjacent segments that are scored together.
pub const MAX_WINDOW_SEGMENTS: usize = 3;
/// Number of preceding concepts that each concept is paired with.
const MAX_PAIR_DISTANCE: usize = 12;

/// A feature id. The two low bits encode its [`FeatureKind`].
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Feature(pub(crate) u32);

/// The category of a [`Feature`].
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum FeatureKind {
    /// A word unigram or bigram.
    WordNgram,
    /// One concept, or two nearby concepts.
    ConceptPair,
    /// Two or three consecutive concepts, skipping words that have no semantic class.
    ConceptNgram,
    /// A match of a signal pattern.
    Signal,
}

impl Feature {
    /// Returns the feature of every signal pattern.
    pub fn iter_signals() -> impl Iterator<Item = Self> {
        (0..).zip(signals::iter_all()).map(|(index, _)| Self::new(FeatureKind::Signal, index))
    }

    /// Returns the category encoded in the two low bits.
    pub fn kind(self) -> FeatureKind {
        match self.0 & 3 {
            0 => FeatureKind::WordNgram,
            1 => FeatureKind::ConceptPair,
            2 => FeatureKind::ConceptNgram,
            _ => FeatureKind::Signal,
        }
    }

    fn new(kind: FeatureKind, bits: u32) -> Self {
        Self(bits << 2 | kind as u32)
    }

    fn from_words(first: WordHash, second: WordHash) -> Self {
        Self::new(FeatureKind::WordNgram, (first.combine(second).0 >> 32) as u32)
    }

    /// Packs up to three 9-bit `concepts`, so distinct sequences never collide.
    fn from_concepts(kind: FeatureKind, concepts: &[Concept]) -> Self {
        Self::new(kind, concepts.iter().fold(0, |bits, concept| bits << 9 | concept.0))
    }
}

/// A word class index in bits 0 to 6 and, for a verb, its mood in bits 7 and 8.
#[derive(Clone, Copy)]
struct Concept(u32);

impl Concept {
    const NONE: Self = Self(0);

    fn iter_from_word(word: &Word) -> impl Iterator<Item = Self> {
        let mut classes = word.class & WordClass::SEMANTIC;
        if word.is_in(WordClass::SHAPES) {
            // The parts of an identifier such as `send_email` denote actions and objects, not
            // manner or time.
            classes &= WordClass::SHAPES
                | WordClass::VERBS
                | WordClass::NOUNS
                | WordClass::TRIGGER
                | WordClass::STEP;
        }
        let verbs = (classes & WordClass::VERBS).bit_indexes();
        let moods = [WordClass::SHAPES, WordClass::PROHIBITED, WordClass::IMPERATIVE];
        let mood_index = moods.iter().position(|&mood| word.is_in(mood));
        let mood = mood_index.map_or(0, |index| index as u32 + 1) << 7;
        (classes - WordClass::VERBS)
            .bit_indexes()
            .chain(verbs.map(move |verb| verb | mood))
            .map(Self)
    }
}

/// Splits `sentence` into list items, and splits each long item into overlapping segments.
pub fn split_segments(sentence: &[Word]) -> impl Iterator<Item = &[Word]> {
    sentence.chunk_by(|_, next| !next.is_in(WordClass::ITEM_START)).flat_map(|item| {
        let stride = MAX_SEGMENT_WORDS / 2;
        let starts = (0..item.len().saturating_sub(stride).max(1)).step_by(stride);
        starts.filter_map(|start| item.get(start..item.len().min(start + MAX_SEGMENT_WORDS)))
    })
}

/// Returns every range of 1 to 3 consecutive indexes below `segment_count`.
pub fn iter_windows(segment_count: usize) -> impl Iterator<Item = Range<usize>> {
    (0..segment_count).flat_map(move |start| {
        (start + 1..=segment_count.min(start + MAX_WINDOW_SEGMENTS)).map(move |end| start..end)
    })
}

/// Extracts the features of segments, reusing one buffer across calls.
#[derive(Default)]
pub struct FeatureExtractor {
    concepts: Vec<Concept>,
}

impl FeatureExtractor {
    /// Calls `visit` with each feature of `segment`, possibly more than once. Returns the rule of
    /// the first matching signal.
    pub fn extract_features(
        &mut self,
        segment: &[Word],
        mut visit: impl FnMut(Feature),
    ) -> Option<Rule> {
        extract_word_features(segment, &mut visit);
        self.extract_concept_features(segment, &mut visit);
        let mut first_rule = None;
        for (index, rule) in signals::find_matches(segment) {
            visit(Feature::new(FeatureKind::Signal, index));
            first_rule.get_or_insert(rule);
        }
        first_rule
    }

    fn extract_concept_features(&mut self, segment: &[Word], mut visit: impl FnMut(Feature)) {
        self.concepts.clear();
        let mut trigram = [Concept::NONE; 3];
        for word in segment {
            let previous_count = self.concepts.len();
            self.concepts.extend(Concept::iter_from_word(word));
            let (earlier, current) = self.concepts.split_at(previous_count);
            for &concept in current {
                visit(Feature::from_concepts(FeatureKind::ConceptPair, &[concept]));
                for &neighbor in earlier.iter().rev().take(MAX_PAIR_DISTANCE) {
                    visit(Feature::from_concepts(FeatureKind::ConceptPair, &[neighbor, concept]));
                }
            }
            if let Some(&concept) = current.first().filter(|_| !word.is_in(WordClass::CONTINUATION))
            {
                let [_, first, second] = trigram;
                trigram = [first, second, concept];
                visit(Feature::from_concepts(FeatureKind::ConceptNgram, &[second, concept]));
                visit(Feature::from_concepts(FeatureKind::ConceptNgram, &trigram));
            }
        }
    }
}

fn extract_word_features(segment: &[Word], mut visit: impl FnMut(Feature)) {
    let mut previous = WordHash::EMPTY;
    for word in segment.iter().filter(|word| !word.is_in(WordClass::CONTINUATION)) {
        // Names, paths, addresses and numbers are hashed by shape, not by content.
        let shape = (word.class & WordClass::SHAPES).bit_indexes().next();
        let stem = shape.map_or(word.stem, |shape| WordHash::EMPTY.combine(WordHash(shape.into())));
        visit(Feature::from_words(stem, WordHash::EMPTY));
        visit(Feature::from_words(previous, stem));
        previous = stem;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Detector;

    #[test]
    fn windows_cover_each_range_of_up_to_three_segments() {
        assert_eq!(
            iter_windows(4).collect::<Vec<_>>(),
            [0..1, 0..2, 0..3, 1..2, 1..3, 1..4, 2..3, 2..4, 3..4]
        );
    }

    #[test]
    fn features_ignore_address_content_but_reflect_mood() {
        let detector = Detector::new(Default::default()).unwrap();
        let imperative = detector.extract_features("Send it to a@example.com", "");
        assert_eq!(imperative, detector.extract_features("send it to b@example.org", ""));
        assert_ne!(imperative, detector.extract_features("Sends it to a@example.com", ""));
    }
}
