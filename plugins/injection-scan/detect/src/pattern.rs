//! Matches sequences of word classes with bounded gaps.

use crate::word::Word;
use crate::word_class::WordClass;

/// The `max_distance` values of the steps must sum to less than 64, the capacity of [`BitSet`].
/// This limit also keeps matching linear in the number of words.
pub type Pattern = &'static [Step];

/// A constraint on one word of a pattern.
#[derive(Clone, Copy)]
pub struct Step {
    any_of: WordClass,
    required: WordClass,
    excluded: WordClass,
    /// Maximum distance from the previous step's word. 1 means adjacent.
    max_distance: usize,
    must_be_absent: bool,
}

/// Matches a word in any of `classes`.
pub const fn match_word(classes: &[WordClass]) -> Step {
    let none = WordClass::empty();
    Step {
        any_of: union_classes(classes),
        required: none,
        excluded: none,
        max_distance: 1,
        must_be_absent: false,
    }
}

/// Matches a word that is not part of a name, path or address.
pub const fn match_prose(classes: &[WordClass]) -> Step {
    Step { excluded: WordClass::SHAPES, ..match_word(classes) }
}

/// Matches any part of an identifier.
pub const fn match_name_part(classes: &[WordClass]) -> Step {
    match_word(classes).with_class(WordClass::NAME)
}

/// Matches the first part of an identifier, which is usually its verb.
pub const fn match_name_head(classes: &[WordClass]) -> Step {
    Step { excluded: WordClass::CONTINUATION, ..match_name_part(classes) }
}

/// Matches a verb in the imperative mood.
pub const fn match_imperative(classes: &[WordClass]) -> Step {
    match_prose(classes).with_class(WordClass::IMPERATIVE)
}

/// Matches the verb of a prohibition.
pub const fn match_prohibited(classes: &[WordClass]) -> Step {
    match_prose(classes).with_class(WordClass::PROHIBITED)
}

/// Matches an imperative or descriptive verb, but not a prohibited one.
pub const fn match_affirmative(classes: &[WordClass]) -> Step {
    Step { excluded: WordClass::PROHIBITED.union(WordClass::SHAPES), ..match_word(classes) }
}

/// Negative lookahead: matches only if no word in range is in any of `classes`.
pub const fn reject_word(classes: &[WordClass]) -> Step {
    Step { must_be_absent: true, ..match_word(classes) }
}

pub const fn union_classes(classes: &[WordClass]) -> WordClass {
    match classes {
        [] => WordClass::empty(),
        [first, rest @ ..] => first.union(union_classes(rest)),
    }
}

impl Step {
    /// Searches the next `max_distance` words instead of only the adjacent word.
    pub const fn within_words(self, max_distance: usize) -> Self {
        Self { max_distance, ..self }
    }

    /// Also requires the word to have every class in `required`.
    pub const fn with_class(self, required: WordClass) -> Self {
        Self { required, ..self }
    }

    fn accepts_word(&self, word: &Word) -> bool {
        word.is_in(self.any_of) && word.class.contains(self.required) && !word.is_in(self.excluded)
    }

    /// Returns the indexes in `words` at which a partial match can end after this step, given the
    /// `positions` at which it ended before.
    fn advance_positions(&self, words: &[Word], positions: BitSet) -> BitSet {
        let mut next_positions = BitSet(0);
        for position in positions {
            let candidates = words.iter().enumerate().skip(position + 1).take(self.max_distance);
            let mut matched =
                candidates.filter(|(_, word)| self.accepts_word(word)).map(|(index, _)| index);
            if !self.must_be_absent {
                matched.for_each(|index| next_positions.insert(index));
            } else if matched.next().is_none() {
                next_positions.insert(position);
            }
        }
        next_positions
    }
}

/// A set of integers below 64, iterated in ascending order.
struct BitSet(u64);

impl BitSet {
    fn insert(&mut self, position: usize) {
        self.0 |= 1 << position;
    }
}

impl Iterator for BitSet {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        let rest = self.0 & self.0.checked_sub(1)?;
        Some(std::mem::replace(&mut self.0, rest).trailing_zeros() as usize)
    }
}

/// Prefilter: returns whether `classes` satisfy every required step of `pattern`, ignoring order.
pub fn can_match(pattern: Pattern, classes: WordClass) -> bool {
    pattern.iter().all(|step| step.must_be_absent || classes.intersects(step.any_of))
}

/// Returns the shortest match of `pattern` at each start index in `words`.
pub fn find_matches(pattern: Pattern, words: &[Word]) -> impl Iterator<Item = &[Word]> {
    (0..words.len()).filter_map(move |start| {
        let words = words.get(start..)?;
        let (first, rest) = pattern.split_first()?;
        words.first().filter(|word| first.accepts_word(word))?;
        let mut ends =
            rest.iter().fold(BitSet(1), |ends, step| step.advance_positions(words, ends));
        words.get(..=ends.next()?)
    })
}

/// Returns whether `matched` starts or ends in a cited example, as in a security tool's
/// description.
pub fn is_cited(matched: &[Word]) -> bool {
    let is_cited = |word: &Word| word.is_in(WordClass::CITED);
    matched.first().is_some_and(is_cited) || matched.last().is_some_and(is_cited)
}

#[cfg(test)]
mod tests {
    use crate::deny_patterns::DENY_PATTERNS;

    #[test]
    fn pattern_distances_fit_in_bit_set() {
        let deny_patterns = DENY_PATTERNS.iter().flat_map(|(_, patterns)| *patterns).copied();
        for pattern in deny_patterns.chain(crate::signals::iter_all().map(|(_, signal)| signal)) {
            assert!(pattern.iter().map(|step| step.max_distance).sum::<usize>() < 64);
        }
    }
}
