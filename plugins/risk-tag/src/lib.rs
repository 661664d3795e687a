//! Tags each tool with a risk level and its reasons, for use in policies.

mod definition;
mod keywords;
mod name;
mod parameters;
mod risk;
#[cfg(test)]
mod tests;
mod words;

use toolgate_sdk::{Answer, Capability, Kind, NoSettings, Plugin, Register};

use crate::definition::RiskIndicators;
use crate::keywords::KeywordTable;
use crate::risk::{Level, Reason};

struct RiskTag {
    keywords: KeywordTable,
}

impl Plugin for RiskTag {
    type Settings = NoSettings;

    fn configure(_: NoSettings) -> Result<Self, String> {
        Ok(Self { keywords: KeywordTable::new() })
    }
}

impl Register for RiskTag {
    fn register(&self, tool: &Capability) -> Answer {
        if tool.kind != Kind::Tool {
            return Answer::pass();
        }
        let mut risk = name::assess_risk(&tool.name, &self.keywords);
        match RiskIndicators::from_json(tool.definition.text(), &self.keywords) {
            Ok(indicators) => {
                indicators.parameters.raise_risk(&mut risk);
                if indicators.is_destructive {
                    risk.add_reason(Reason::Deletes);
                }
                if indicators.is_writable && !risk.has_reason() {
                    risk.add_reason(Reason::Writes);
                }
            }
            Err(_) => risk.raise_level(Level::Medium),
        }
        // Tags accumulate, so a level below one that a route assigned would give the tool two
        // levels.
        for level in Level::ALL.into_iter().filter(|level| tool.has_tag(level.tag())) {
            risk.raise_level(level);
        }
        risk.tags().fold(Answer::pass(), Answer::tag)
    }
}

toolgate_sdk::plugin!(RiskTag: Register);
