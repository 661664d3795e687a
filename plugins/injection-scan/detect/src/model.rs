//! The weights of a linear model, and their file format.

use std::collections::HashMap;

use foldhash::fast::FixedState;

use crate::features::{Feature, FeatureKind};

/// Fixed-point scale of weights and scores. Integers give identical results on every platform.
pub const UNITS_PER_LOGIT: f32 = 1000.0;

/// The weight of each feature. An empty model scores every window 0.
#[derive(Default)]
pub struct Model(HashMap<Feature, Weight, FixedState>);

#[derive(Clone, Copy)]
pub struct Weight {
    /// The index of this weight in the weights file.
    pub index: u32,
    pub value: i16,
    pub is_signal: bool,
}

impl Model {
    /// Serializes each feature as a `u32` followed by its weight as an `i16`, both little-endian.
    pub fn encode(weights: impl IntoIterator<Item = (Feature, i16)>) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (feature, weight) in weights {
            bytes.extend(feature.0.to_le_bytes());
            bytes.extend(weight.to_le_bytes());
        }
        bytes
    }

    /// Parses the output of [`Self::encode`].
    pub fn decode(bytes: &[u8]) -> Self {
        let weights =
            (0..).zip(bytes.as_chunks::<6>().0).map(|(index, &[feature @ .., low, high])| {
                let value = i16::from_le_bytes([low, high]);
                let feature = Feature(u32::from_le_bytes(feature));
                (feature, Weight { index, value, is_signal: feature.kind() == FeatureKind::Signal })
            });
        Self(weights.collect())
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn get_weight(&self, feature: Feature) -> Option<Weight> {
        self.0.get(&feature).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weights_round_trip_through_encoding() {
        let model = Model::decode(&Model::encode([(Feature(7), -300), (Feature(u32::MAX), 2)]));
        let get_value = |feature| model.get_weight(Feature(feature)).map(|weight| weight.value);
        assert_eq!([get_value(7), get_value(u32::MAX), get_value(8)], [Some(-300), Some(2), None]);
    }
}
