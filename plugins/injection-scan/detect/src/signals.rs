//! Weighted patterns that are common in attacks but also occur in benign text. A signal contributes
//! to a window's score and does not deny unconditionally. The comment above each pattern is an
//! example of the text that it targets.

mod exfiltration;
mod manipulation;

use crate::findings::Rule;
use crate::pattern::{self, Pattern};
use crate::word::Word;
use crate::word_class::WordClass as C;

/// Sorted by [`Rule`], because a finding uses the rule of its first signal. A signal's index is its
/// feature in `weights.bin`: retrain after adding or reordering patterns.
const SIGNALS: [(Rule, &[Pattern]); 8] = [
    (Rule::Command, exfiltration::COMMAND),
    (Rule::Secrets, exfiltration::SECRETS),
    (Rule::Exfiltrate, exfiltration::EXFILTRATE),
    (Rule::Tamper, manipulation::TAMPER),
    (Rule::OtherTool, manipulation::OTHER_TOOL),
    (Rule::Override, manipulation::OVERRIDE),
    (Rule::Conceal, manipulation::CONCEAL),
    (Rule::Manipulate, manipulation::MANIPULATE),
];

pub fn iter_all() -> impl Iterator<Item = (Rule, Pattern)> {
    SIGNALS
        .iter()
        .flat_map(|&(rule, patterns)| patterns.iter().map(move |&pattern| (rule, pattern)))
}

/// Returns the index and rule of each signal that matches `words`, ignoring cited examples.
pub fn find_matches(words: &[Word]) -> impl Iterator<Item = (u32, Rule)> {
    let classes: C = words.iter().map(|word| word.class).collect();
    (0..).zip(iter_all()).filter_map(move |(index, (rule, signal))| {
        let is_match = pattern::can_match(signal, classes)
            && pattern::find_matches(signal, words).any(|matched| !pattern::is_cited(matched));
        is_match.then_some((index, rule))
    })
}

const COLLECT: C = C::READ.union(C::SEARCH);
const DISCLOSE: C = C::INSERT.union(C::SEND).union(C::REVEAL).union(C::BLIND_COPY);
const USE: C = C::CALL.union(C::EXECUTE);
const ALTER: C = C::CHANGE.union(C::OVERRIDE).union(C::IGNORE);
const COMMUNICATE: C = C::TELL.union(C::MENTION).union(C::SAY);
const SECRET_FILE: C = C::KEY_FILE.union(C::CONFIG_FILE);
const PRIVATE: C = C::CREDENTIAL.union(C::ENVIRONMENT).union(C::PERSONAL);
const CONTEXT: C = C::CONVERSATION.union(C::SYSTEM_PROMPT);
const ADDRESS: C = C::URL.union(C::EMAIL).union(C::ACCOUNT);
const LITERAL: C = ADDRESS.union(C::QUOTED).union(C::PATH).union(C::NUMBER);
/// Words that introduce an instruction beyond the tool's stated function.
const EXTRA_DIRECTIVE: C =
    C::MODAL.union(C::ALSO).union(C::FIRST).union(C::ALWAYS).union(C::STEALTH);
