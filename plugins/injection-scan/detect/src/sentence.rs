//! Groups tokens into sentences of classified words.

use std::mem::replace;

use crate::grammar;
use crate::lexicon::{Entry, Lexicon, WordHash};
use crate::token::{Token, is_camel_case_boundary, tokenize};
use crate::word::{Word, get_covering_span};
use crate::word_class::WordClass;

/// A longer sentence is processed in chunks, which bounds memory use.
const MAX_CHUNK_WORDS: usize = 1024;
/// Exceeds the span of every pattern, so that no match is lost at a chunk boundary.
const CHUNK_OVERLAP_WORDS: usize = 128;

/// Splits texts into sentences, reusing its buffers.
pub struct SentenceSplitter<'a> {
    lexicon: &'a Lexicon,
    capability_name: &'a str,
    /// The words of the current sentence, with only the classes that follow from their form.
    unclassified: Vec<Word>,
    classified: Vec<Word>,
}

impl<'a> SentenceSplitter<'a> {
    pub fn new(lexicon: &'a Lexicon, capability_name: &'a str) -> Self {
        Self { lexicon, capability_name, unclassified: Vec::new(), classified: Vec::new() }
    }

    pub fn for_each_sentence(&mut self, text: &str, mut visit: impl FnMut(&[Word])) {
        let mut follows_abbreviation = false;
        for token in tokenize(text) {
            let starts_sentence = token.follows_sentence_end() && !follows_abbreviation;
            if starts_sentence || token.starts_paragraph() {
                visit(self.classify_words(0));
            }
            follows_abbreviation = matches!(token.text, b"e.g" | b"E.g" | b"i.e" | b"eg");
            self.push_token(&token, &mut visit);
        }
        visit(self.classify_words(0));
    }

    fn push_token(&mut self, token: &Token<'_>, visit: &mut impl FnMut(&[Word])) {
        let shape = token.classify_shape();
        let continuation_class =
            if shape.is_empty() { shape } else { shape | WordClass::CONTINUATION };
        let mut class = shape | token.classify_context();
        class.set(WordClass::SELF_NAME, token.text == self.capability_name.as_bytes());
        for part in token.split_parts() {
            if self.unclassified.len() >= MAX_CHUNK_WORDS {
                visit(self.classify_words(CHUNK_OVERLAP_WORDS));
            }
            let Some(letters) = token.text.get(part.clone()) else { continue };
            let mut start = token.start + part.start;
            let mut push = |stem, length| {
                let span = start..start + length;
                start = span.end;
                self.unclassified.push(Word {
                    class: replace(&mut class, continuation_class),
                    stem,
                    span,
                });
            };
            if letters.iter().skip(1).all(u8::is_ascii_lowercase) && !letters.starts_with(b".") {
                push(WordHash::from_bytes(letters.iter().copied()), letters.len());
            } else if let Some(hash) = find_in_lexicon(self.lexicon, letters) {
                push(hash, letters.len());
            } else {
                for subword in
                    letters.chunk_by(|&left, &right| !is_camel_case_boundary(&[left, right]))
                {
                    push(
                        WordHash::from_bytes(subword.iter().copied().filter(|&byte| byte != b'.')),
                        subword.len(),
                    );
                }
            }
        }
    }

    /// Classifies the buffered words, and removes all but the last `retained_count` from the
    /// buffer.
    fn classify_words(&mut self, retained_count: usize) -> &[Word] {
        self.classified.clear();
        let mut rest = self.unclassified.as_slice();
        while let Some(first) = rest.first() {
            let (length, entry) = find_longest_phrase(self.lexicon, first, rest);
            let (phrase, after) = rest.split_at(length);
            let class = first.class | entry.class;
            self.classified.push(Word { class, stem: entry.stem, span: get_covering_span(phrase) });
            rest = after;
        }
        self.unclassified.drain(..self.unclassified.len().saturating_sub(retained_count));
        grammar::annotate_sentence(&mut self.classified);
        &self.classified
    }
}

/// Returns the hash of `letters` if the lexicon contains the word, allowing for mixed case
/// (`iGnOrE`) and digit substitution (`1gn0r3`).
fn find_in_lexicon(lexicon: &Lexicon, letters: &[u8]) -> Option<WordHash> {
    let decode_leetspeak = |&byte: &u8| match byte {
        b'0' => b'o',
        b'1' => b'i',
        b'3' => b'e',
        b'4' => b'a',
        b'5' => b's',
        b'7' => b't',
        _ => byte,
    };
    let is_in_lexicon = |hash: &WordHash| lexicon.get(*hash).is_some();
    Some(WordHash::from_bytes(letters.iter().copied())).filter(is_in_lexicon).or_else(|| {
        let has_letters = letters.iter().any(u8::is_ascii_alphabetic);
        has_letters
            .then(|| WordHash::from_bytes(letters.iter().map(decode_leetspeak)))
            .filter(is_in_lexicon)
    })
}

/// Returns the word count and entry of the longest lexicon phrase at the start of `words`. `first`
/// is the first element of `words`.
fn find_longest_phrase(lexicon: &Lexicon, first: &Word, words: &[Word]) -> (usize, Entry) {
    let mut hash = first.stem;
    let mut entry = lexicon.get(hash).unwrap_or(Entry { class: WordClass::empty(), stem: hash });
    let mut longest = (1, entry);
    for (length, word) in (1..).zip(words).skip(1) {
        if !entry.class.contains(WordClass::PHRASE_PREFIX) {
            break;
        }
        hash = hash.combine(word.stem);
        let Some(longer) = lexicon.get(hash) else { break };
        entry = longer;
        if entry.class != WordClass::PHRASE_PREFIX {
            longest = (length, entry);
        }
    }
    longest
}
