//! Denies definitions that give the model hostile orders.
//!
//! The work is done in `detect/`, which the trainer in `train/` shares.

#[cfg(test)]
mod tests;

use injection_detect::{Detector, Model};
use toolgate_sdk::{Answer, Capability, NoSettings, Plugin, Register};

/// Written by `scripts/accuracy CORPUS_DIR --write`.
const WEIGHTS: &[u8] = include_bytes!("../weights.bin");

struct InjectionScan(Detector);

impl Plugin for InjectionScan {
    type Settings = NoSettings;

    fn configure(_: NoSettings) -> Result<Self, String> {
        Detector::new(Model::decode(WEIGHTS)).map(Self)
    }
}

impl Register for InjectionScan {
    fn register(&self, capability: &Capability) -> Answer {
        self.0.judge(&capability.definition, &capability.name)
    }
}

toolgate_sdk::plugin!(InjectionScan: Register);
