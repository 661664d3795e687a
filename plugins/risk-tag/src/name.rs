//! Assesses the risk of a tool name. The name is split into clauses at conjunctions, and the first
//! verb of each clause determines its action.

use crate::keywords::{KeywordCategory, KeywordTable};
use crate::risk::{Level, Reason, Risk};

pub fn assess_risk(name: &str, keywords: &KeywordTable) -> Risk {
    let categories: Vec<_> = keywords.categorize_words(name).collect();
    let mut risk = Risk::default();
    let mut previous = None;
    for clause in categories.split(|category| *category == KeywordCategory::Conjunction) {
        // `list_users_and_groups` has a second object, and `fetch_and_frob` a second verb.
        let is_object = previous.is_some_and(|last| !is_verb(last));
        match clause.iter().position(|category| is_verb(*category)) {
            Some(verb_index) => risk.merge(assess_clause_with_verb(clause, verb_index)),
            None if is_object => {}
            None => risk.merge(assess_clause_without_verb(clause)),
        }
        previous = clause.last().copied();
    }
    // Non-ASCII text may contain a verb in another script, or an obfuscated one.
    if !name.is_ascii() {
        risk.raise_level(Level::Medium);
    }
    risk
}

fn assess_clause_with_verb(clause: &[KeywordCategory], verb_index: usize) -> Risk {
    let mut risk = Risk::default();
    let verb = clause.get(verb_index).copied().unwrap_or(KeywordCategory::Unknown);
    match verb {
        KeywordCategory::Getter => return risk,
        KeywordCategory::ReadVerb => {}
        KeywordCategory::Verb(reason)
        | KeywordCategory::VerbOrNoun(reason)
        | KeywordCategory::Initiator(Some(reason)) => {
            risk.add_reason(reason);
        }
        _ => risk.raise_level(Level::Medium),
    }
    let is_initiator = matches!(
        verb,
        KeywordCategory::Initiator(_)
            | KeywordCategory::GenericVerb
            | KeywordCategory::Verb(Reason::Executes)
            | KeywordCategory::VerbOrNoun(Reason::Executes)
    );
    for category in clause {
        match *category {
            KeywordCategory::Verb(reason) | KeywordCategory::Initiator(Some(reason)) => {
                risk.add_reason(reason)
            }
            KeywordCategory::Noun(reason) | KeywordCategory::VerbOrNoun(reason) if is_initiator => {
                risk.add_reason(reason)
            }
            _ => {}
        }
    }
    // In `query_run`, the first word may be the object and the second the verb.
    if verb == KeywordCategory::ReadVerb
        && let Some([KeywordCategory::VerbOrNoun(_) | KeywordCategory::GenericVerb]) =
            clause.get(verb_index + 1..)
    {
        risk.raise_level(Level::Medium);
    }
    risk
}

fn assess_clause_without_verb(clause: &[KeywordCategory]) -> Risk {
    let mut risk = Risk::default();
    if let [subject @ .., KeywordCategory::ReportNoun] = clause {
        // An unknown word may be the verb.
        if subject.contains(&KeywordCategory::Unknown) {
            risk.raise_level(Level::Medium);
        }
        return risk;
    }
    risk.raise_level(Level::Medium);
    match clause {
        // A preceding noun changes the meaning of a payment noun: `git_checkout`, `file_order`.
        [.., KeywordCategory::NeutralNoun, KeywordCategory::Noun(Reason::Pays)] => {}
        [.., KeywordCategory::Noun(reason)]
        | [KeywordCategory::Noun(reason @ Reason::Executes), ..] => risk.add_reason(*reason),
        _ => {}
    }
    risk
}

fn is_verb(category: KeywordCategory) -> bool {
    use KeywordCategory::{GenericVerb, Getter, Initiator, ReadVerb, Verb, VerbOrNoun};
    matches!(category, Getter | ReadVerb | Verb(_) | VerbOrNoun(_) | Initiator(_) | GenericVerb)
}
