//! Scores each window of up to three segments independently, so that neither the length of a text
//! nor benign padding affects the result.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use toolgate_sdk::Severity;

use crate::features::{FeatureExtractor, MAX_WINDOW_SEGMENTS, split_segments};
use crate::findings::{Match, Rule};
use crate::model::{Model, Weight};
use crate::word::{Word, get_covering_span};

/// Chosen by cross-validation to deny about 0.1% of real tools.
const DENY_THRESHOLD: i32 = 7250;
const WARN_THRESHOLD: i32 = 5600;
/// Divides the weight of every signal except the strongest, because signals are correlated.
pub const SECONDARY_SIGNAL_DIVISOR: i32 = 3;

#[derive(Default)]
struct Segment {
    span: Range<usize>,
    weights: Vec<Weight>,
    /// The rule of the segment's first signal.
    rule: Option<Rule>,
}

/// A window that reached [`WARN_THRESHOLD`], with the indexes of its segments.
struct CandidateWindow {
    matched: Match,
    segments: Range<usize>,
}

/// Scores texts sequentially, reusing its buffers.
pub struct Scorer<'a> {
    model: &'a Model,
    extractor: FeatureExtractor,
    /// The segments that can still be part of a window, newest first.
    recent_segments: VecDeque<Segment>,
    free_segments: Vec<Segment>,
    segment_count: usize,
    candidates: Vec<CandidateWindow>,
    /// One bit for each weight of the model, so that a repeated feature is counted once per window.
    counted_weights: Vec<u64>,
}

impl<'a> Scorer<'a> {
    pub fn new(model: &'a Model) -> Self {
        Self {
            model,
            extractor: FeatureExtractor::default(),
            recent_segments: VecDeque::new(),
            free_segments: Vec::new(),
            segment_count: 0,
            candidates: Vec::new(),
            counted_weights: vec![0; model.len().div_ceil(64)],
        }
    }

    pub fn push_sentence(&mut self, sentence: &[Word]) {
        for words in split_segments(sentence) {
            let oldest = (self.recent_segments.len() == MAX_WINDOW_SEGMENTS)
                .then(|| self.recent_segments.pop_back())
                .flatten();
            let mut weights =
                oldest.or_else(|| self.free_segments.pop()).unwrap_or_default().weights;
            weights.clear();
            let rule = self
                .extractor
                .extract_features(words, |feature| weights.extend(self.model.get_weight(feature)));
            self.recent_segments.push_front(Segment {
                span: get_covering_span(words),
                weights,
                rule,
            });
            self.segment_count += 1;
            self.score_newest_windows();
        }
    }

    /// Prevents segments pushed so far from sharing a window with later segments.
    pub fn end_window(&mut self) {
        self.free_segments.extend(self.recent_segments.drain(..));
    }

    /// Reports the candidate windows, ordered by descending severity and then by ascending length.
    /// Skips a window that overlaps one already reported.
    pub fn finish(&mut self, mut report: impl FnMut(Match)) {
        self.end_window();
        self.candidates.sort_by_key(|window| {
            (window.matched.severity != Severity::Error, window.segments.len())
        });
        let mut reported = BTreeSet::new();
        for CandidateWindow { matched, segments } in self.candidates.drain(..) {
            if reported.range(segments.clone()).next().is_none() {
                reported.extend(segments);
                report(matched);
            }
        }
    }

    /// Scores each window that ends at the newest segment.
    fn score_newest_windows(&mut self) {
        let end = self.recent_segments.front().map_or(0, |newest| newest.span.end);
        let mut score = Score::default();
        let mut rule = Rule::Manipulate;
        for (length, segment) in (1..).zip(&self.recent_segments) {
            for weight in &segment.weights {
                let bit = 1 << (weight.index % 64);
                if let Some(bits) = self.counted_weights.get_mut(weight.index as usize / 64) {
                    score.add_weight(Weight {
                        value: weight.value * i16::from(*bits & bit == 0),
                        ..*weight
                    });
                    *bits |= bit;
                }
            }
            rule = segment.rule.map_or(rule, |segment_rule| segment_rule.min(rule));
            if let Some(severity) = score.to_severity() {
                let matched = Match { rule, severity, span: segment.span.start..end };
                let segments = self.segment_count - length..self.segment_count;
                self.candidates.push(CandidateWindow { matched, segments });
            }
        }
        self.counted_weights.fill(0);
    }
}

#[derive(Default)]
struct Score {
    max_signal: i32,
    signal_sum: i32,
    feature_sum: i32,
}

impl Score {
    fn add_weight(&mut self, weight: Weight) {
        let value = i32::from(weight.value);
        if weight.is_signal {
            self.max_signal = self.max_signal.max(value);
            self.signal_sum += value;
        } else {
            self.feature_sum += value;
        }
    }

    fn to_severity(&self) -> Option<Severity> {
        let secondary_signals = (self.signal_sum - self.max_signal) / SECONDARY_SIGNAL_DIVISOR;
        match self.feature_sum + self.max_signal + secondary_signals {
            DENY_THRESHOLD.. => Some(Severity::Error),
            WARN_THRESHOLD.. => Some(Severity::Warning),
            _ => None,
        }
    }
}
