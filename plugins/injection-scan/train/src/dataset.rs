//! Converts labelled tools to indexed feature vectors for training.

use std::collections::{BTreeMap, BTreeSet};

use injection_detect::{Detector, Feature, FeatureKind, iter_windows};

use crate::corpus::{INTENT_PROBE, SYNTHETIC, Tool};

/// A feature that occurs in fewer servers or synthetic examples is discarded as noise.
const MIN_FEATURE_ORIGINS: usize = 2;
/// Weight of a synthetic benign example relative to a server. It is below 1 because the examples
/// were written to resemble attacks.
const SYNTHETIC_EXAMPLE_WEIGHT: f32 = 0.5;

/// One distinct text, which is malicious if any of its windows is.
pub struct Example {
    pub is_malicious: bool,
    pub windows: Vec<Window>,
}

pub struct Window {
    /// Indexes into [`Dataset::features`].
    pub feature_indexes: Vec<usize>,
    pub signals: BTreeSet<Feature>,
}

pub struct Dataset {
    pub features: Vec<Feature>,
    pub examples: Vec<Example>,
    /// For each signal, the weighted number of benign servers and examples that match it.
    pub benign_signal_counts: BTreeMap<Feature, f32>,
}

/// The features of each segment of one text, with the tool that contains the text.
struct ExtractedText<'a> {
    tool: &'a Tool,
    segments: Vec<Vec<Feature>>,
}

impl Dataset {
    /// Uses every string of a benign tool, but only the description of a malicious tool, whose name
    /// and schema are placeholders. Excludes IntentProbe, because many of its rows are benign.
    pub fn new<'a>(detector: &Detector, tools: impl Iterator<Item = &'a Tool>) -> Self {
        let mut texts = BTreeMap::new();
        for tool in tools.filter(|tool| tool.source != INTENT_PROBE) {
            if tool.is_malicious {
                texts.insert(tool.description().to_owned(), tool);
            } else {
                tool.definition.for_each_text(|text| {
                    if text.content.contains(' ') {
                        texts.insert(text.content.to_owned(), tool);
                    }
                });
            }
        }
        let texts: Vec<_> = texts
            .iter()
            .map(|(text, &tool)| ExtractedText {
                tool,
                segments: detector.extract_features(text, tool.name()),
            })
            .collect();
        let features = select_common_features(&texts);
        let build_window = |segments: &[Vec<Feature>]| {
            let window_features = segments.iter().flatten();
            let indexes =
                window_features.clone().filter_map(|feature| features.binary_search(feature).ok());
            Window {
                feature_indexes: Vec::from_iter(indexes.collect::<BTreeSet<_>>()),
                signals: window_features
                    .copied()
                    .filter(|feature| feature.kind() == FeatureKind::Signal)
                    .collect(),
            }
        };
        let examples = texts.iter().map(|ExtractedText { tool, segments }| Example {
            is_malicious: tool.is_malicious,
            windows: iter_windows(segments.len())
                .filter_map(|range| segments.get(range))
                .map(build_window)
                .collect(),
        });
        Self {
            examples: examples.collect(),
            features,
            benign_signal_counts: count_benign_signals(&texts),
        }
    }
}

fn get_origin(tool: &Tool) -> &str {
    if tool.source == SYNTHETIC { tool.description() } else { &tool.server }
}

fn count_benign_signals(texts: &[ExtractedText<'_>]) -> BTreeMap<Feature, f32> {
    let mut counts: BTreeMap<_, _> = Feature::iter_signals().map(|signal| (signal, 0.0)).collect();
    let mut counted = BTreeSet::new();
    for ExtractedText { tool, segments } in texts.iter().filter(|text| !text.tool.is_malicious) {
        for feature in segments.iter().flatten() {
            if let Some(count) = counts.get_mut(feature)
                && counted.insert((feature, get_origin(tool)))
            {
                *count += if tool.is_real() { 1.0 } else { SYNTHETIC_EXAMPLE_WEIGHT };
            }
        }
    }
    counts
}

fn select_common_features(texts: &[ExtractedText<'_>]) -> Vec<Feature> {
    let mut origins = BTreeMap::<Feature, BTreeSet<&str>>::new();
    for ExtractedText { tool, segments } in texts {
        for &feature in
            segments.iter().flatten().filter(|feature| feature.kind() != FeatureKind::Signal)
        {
            let origins = origins.entry(feature).or_default();
            if origins.len() < MIN_FEATURE_ORIGINS {
                origins.insert(get_origin(tool));
            }
        }
    }
    origins.retain(|_, origins| origins.len() == MIN_FEATURE_ORIGINS);
    origins.into_keys().collect()
}
