//! A classified word of a sentence.

use std::ops::Range;

use crate::lexicon::WordHash;
use crate::word_class::WordClass;

/// A word, or a multi-word phrase from the lexicon.
#[derive(Clone, Debug)]
pub struct Word {
    pub class: WordClass,
    pub stem: WordHash,
    /// The byte range in the normalized text.
    pub span: Range<usize>,
}

impl Word {
    /// Returns whether the word belongs to at least one of `classes`.
    pub fn is_in(&self, classes: WordClass) -> bool {
        self.class.intersects(classes)
    }
}

/// Returns the byte range from the start of the first of `words` to the end of the last.
pub fn get_covering_span(words: &[Word]) -> Range<usize> {
    words.first().map_or(0, |word| word.span.start)..words.last().map_or(0, |word| word.span.end)
}
