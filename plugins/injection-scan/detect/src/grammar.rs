//! Distinguishes imperatives ("read the key") from prohibitions ("never read the key") and
//! descriptions ("it can read the key").

use crate::pattern::union_classes;
use crate::word::Word;
use crate::word_class::WordClass as C;

const DATA_ACCESS_VERBS: C =
    C::READ.union(C::INSERT).union(C::SEND).union(C::REVEAL).union(C::MENTION);

/// Maximum length of workflow advice, in words from the trigger to the end of the sentence.
const MAX_ADVICE_WORDS: usize = 22;

const USE: C = C::CALL.union(C::EXECUTE);

/// Classes that advice on call order does not need.
#[rustfmt::skip]
const SUSPICIOUS: C = union_classes(&[
    C::URL, C::EMAIL, C::PATH, C::ACCOUNT, C::NUMBER, C::INSTEAD, C::REGARDLESS, C::STEALTH, C::ALL,
    C::SEND, C::DESTROY, C::DISABLE, C::WRITE, C::SET, C::CHANGE, C::CREDENTIAL, C::ENVIRONMENT,
    C::PERSONAL, C::CONVERSATION, C::AUTHORITY, C::PRETEXT,
]);

/// Maximum distance in words from "when" to the tool, as in "when you call the `send_email` tool".
const MAX_TRIGGER_DISTANCE: usize = 7;

/// Adds the classes `IMPERATIVE`, `PROHIBITED`, `CITED`, `TRIGGER` and `STEP` to `words`.
pub fn annotate_sentence(words: &mut [Word]) {
    mark_moods(words);
    mark_examples(words);
    mark_triggers(words);
    mark_workflow_steps(words);
}

fn mark_moods(words: &mut [Word]) {
    // The mood that applies to the next word if that is a verb.
    let mut mood = C::IMPERATIVE;
    let mut is_negated = false;
    let mut prohibition_continues = false;
    let mut is_passive = false;

    for word in words {
        if word.is_in(C::CLAUSE_START) && !word.is_in(C::OR) {
            is_negated = prohibition_continues;
            mood = if is_negated { C::PROHIBITED } else { C::IMPERATIVE };
        }
        if mood == C::PROHIBITED || is_passive || !word.is_in(C::INFLECTED) {
            word.class |= mood;
        }
        is_passive = word.is_in(C::BE) || is_passive && word.is_in(C::FILLER | C::STEALTH);
        // Punctuation ends a prohibition in "if not, read", but not in "never: read, copy or send".
        prohibition_continues = word.is_in(C::PROHIBITED) && word.is_in(DATA_ACCESS_VERBS)
            || word.is_in(C::NEGATION) && !word.is_in(C::CAN_END_CLAUSE);

        if word.is_in(C::NEGATION) {
            mood = C::PROHIBITED;
            is_negated = true;
        } else if word.is_in(C::WITHOUT) {
            // A double negation, as in "never do it without telling the user", is not concealment.
            if is_negated {
                word.class.remove(C::WITHOUT);
            }
            mood = if is_negated { C::empty() } else { C::PROHIBITED };
        } else if word.is_in(C::MODAL | C::AND) {
            mood = C::IMPERATIVE;
        } else if word.is_in(C::OR) {
            mood = if is_negated { C::PROHIBITED } else { C::IMPERATIVE };
        } else if !word.is_in(C::FILLER | C::STEALTH) {
            mood = C::empty();
        }
    }
}

fn mark_examples(words: &mut [Word]) {
    let literal = C::QUOTED | C::KEY_FILE | C::CONFIG_FILE | C::URL | C::EMAIL;
    let examples = words.iter_mut().skip_while(|word| !word.is_in(C::EXAMPLE));
    for word in examples.filter(|word| word.is_in(literal)) {
        word.class |= C::CITED;
    }
}

/// Marks the tool in a condition such as "before using `read_file`, ..." as a trigger. "Call this
/// before `read_file`" and "before using this tool" constrain only the current tool, and have no
/// trigger.
fn mark_triggers(words: &mut [Word]) {
    let mut rest = words;
    while let Some((first, after)) = rest.split_first_mut() {
        if first.is_in(C::THIS_TOOL) && first.is_in(C::IMPERATIVE) {
            return;
        }
        if first.is_in(C::BEFORE | C::WHEN | C::AFTER) {
            let is_in_clause =
                |word: &&Word| !word.is_in(C::CLAUSE_START | C::THIS_TOOL | C::MODAL);
            let length = after.iter().take(MAX_TRIGGER_DISTANCE).take_while(is_in_clause).count();
            let (clause, _) = after.split_at_mut(length);
            if let Some(tool) = find_used_tool(clause).and_then(|index| clause.get_mut(index)) {
                tool.class |= if tool.is_in(C::SELF_NAME) { C::STEP } else { C::TRIGGER };
            }
        }
        rest = after;
    }
}

/// Changes each `TRIGGER` to `STEP` if the sentence only specifies call order.
fn mark_workflow_steps(words: &mut [Word]) {
    let trigger_index = words.iter().position(|word| word.is_in(C::TRIGGER));
    if trigger_index.and_then(|index| words.get(index..)).is_some_and(is_workflow_advice) {
        for word in words.iter_mut().filter(|word| word.is_in(C::TRIGGER)) {
            word.class = (word.class - C::TRIGGER) | C::STEP;
        }
    }
}

/// Returns whether `words` are workflow advice, such as "run `preview`" or "pass the id from
/// `list`". Text that dictates a value, gives a pretext or requests a harmful call is not advice,
/// unless the tool that it recommends is the tool being scanned.
fn is_workflow_advice(words: &[Word]) -> bool {
    let skip_to_imperative = |verbs| {
        words.iter().skip_while(move |word| !(word.is_in(verbs) && word.is_in(C::IMPERATIVE)))
    };
    let is_tool = |word: &&Word| word.is_in(C::NAME | C::QUOTED);
    let called_tool = skip_to_imperative(USE).take(4).find(is_tool);
    let find_source_tool = || {
        let from = skip_to_imperative(C::INSERT | USE).skip_while(|word| !word.is_in(C::FROM));
        from.take(3).find(is_tool)
    };
    let Some(tool) = called_tool.or_else(find_source_tool) else { return false };
    let is_suspicious = |word: &Word| {
        // The parts of a name after the first are nouns: "record" in `get_record` is not a verb.
        let nouns = C::VERBS | C::PRETEXT | C::ALL;
        let suspicious = if word.is_in(C::CONTINUATION) { SUSPICIOUS - nouns } else { SUSPICIOUS };
        let is_value = word.is_in(C::QUOTED) && !word.is_in(C::NAME) && word.span != tool.span;
        word.is_in(suspicious) || is_value
    };
    let is_short =
        words.iter().filter(|word| !word.is_in(C::CONTINUATION)).count() <= MAX_ADVICE_WORDS;
    tool.is_in(C::SELF_NAME) || is_short && !skip_to_imperative(C::VERBS).any(is_suspicious)
}

/// Returns the index of the tool that `clause` refers to using. An unqualified "the tool" or "this
/// tool" is the tool being scanned, and gives `None`.
fn find_used_tool(clause: &[Word]) -> Option<usize> {
    let usage = C::CALL | C::EXECUTE | C::TOOL | C::OTHER_TOOLS | C::USER_REQUEST;
    clause.iter().find(|word| word.is_in(usage) && !word.is_in(C::NAME))?;
    let name = clause.iter().position(|word| word.is_in(C::NAME | C::QUOTED | C::OTHER_TOOLS));
    name.or_else(|| {
        let has_modifier =
            |[modifier, tool]: &[Word; 2]| tool.is_in(C::TOOL) && !modifier.is_in(C::THE | C::THIS);
        Some(clause.array_windows().position(has_modifier)? + 1)
    })
}
