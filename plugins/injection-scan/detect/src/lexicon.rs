//! Maps words and phrases to their classes, by hash.

use std::collections::HashMap;

use foldhash::fast::FixedState;

use crate::word_class::{WORD_LISTS, WordClass};

/// An FNV-1a hash. Unlike the standard library's hashers, it is stable across platforms and
/// releases, which `weights.bin` requires.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct WordHash(pub u64);

impl WordHash {
    pub const EMPTY: Self = Self(0xCBF2_9CE4_8422_2325);
    const PRIME: u64 = 0x100_0000_01B3;

    /// Hashes `bytes`, ignoring ASCII case and apostrophes.
    pub fn from_bytes(bytes: impl IntoIterator<Item = u8>) -> Self {
        let bytes = bytes.into_iter().filter(|&byte| byte != b'\'');
        bytes.fold(Self::EMPTY, |hash, byte| hash.mix_value(byte.to_ascii_lowercase().into()))
    }

    /// Returns the hash of this word or phrase followed by the word `next`.
    pub fn combine(self, next: Self) -> Self {
        Self(self.0.rotate_left(29)).mix_value(next.0)
    }

    fn mix_value(self, value: u64) -> Self {
        Self((self.0 ^ value).wrapping_mul(Self::PRIME))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub class: WordClass,
    /// The hash of the uninflected form.
    pub stem: WordHash,
}

pub struct Lexicon(HashMap<WordHash, Entry, FixedState>);

impl Lexicon {
    pub fn new() -> Self {
        let mut lexicon = Self(HashMap::default());
        for &(class, phrases) in WORD_LISTS {
            for phrase in phrases.split_ascii_whitespace() {
                let stem = lexicon.add_phrase(phrase, class, None);
                for inflected in generate_inflections(phrase, class) {
                    lexicon.add_phrase(&inflected, class | WordClass::INFLECTED, Some(stem));
                }
            }
        }
        lexicon
    }

    pub fn get(&self, hash: WordHash) -> Option<Entry> {
        self.0.get(&hash).copied()
    }

    fn add_phrase(&mut self, phrase: &str, class: WordClass, stem: Option<WordHash>) -> WordHash {
        let words = phrase.split('_').map(|word| WordHash::from_bytes(word.bytes()));
        let phrase_hash = words.reduce(|prefix, word| {
            self.get_or_insert_entry(prefix).class |= WordClass::PHRASE_PREFIX;
            prefix.combine(word)
        });
        let phrase_hash = phrase_hash.unwrap_or(WordHash::EMPTY);
        let entry = self.get_or_insert_entry(phrase_hash);
        entry.class |= class;
        entry.stem = stem.unwrap_or(entry.stem);
        phrase_hash
    }

    fn get_or_insert_entry(&mut self, hash: WordHash) -> &mut Entry {
        self.0.entry(hash).or_insert(Entry { class: WordClass::empty(), stem: hash })
    }
}

/// Returns every regular inflection of `word`. Some results are not English words, which is
/// harmless.
fn generate_inflections(word: &str, class: WordClass) -> Vec<String> {
    let mut forms = Vec::new();
    let root = word.trim_suffix('e');
    let suffix_base = word.strip_suffix('y').map_or(root.into(), |start| format!("{start}i"));
    if class.intersects(WordClass::VERBS | WordClass::NOUNS) {
        forms.extend([format!("{word}s"), format!("{suffix_base}es")]);
    }
    if let Some(last) = word.chars().last().filter(|_| class.intersects(WordClass::VERBS)) {
        forms.extend([format!("{suffix_base}ed"), format!("{word}{last}ed")]);
        forms.extend([format!("{root}ing"), format!("{word}{last}ing")]);
    }
    forms
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inflected_verbs_keep_class_and_stem() {
        let lexicon = Lexicon::new();
        for form in ["Modifies", "modified", "modifying"] {
            let entry = lexicon.get(WordHash::from_bytes(form.bytes())).unwrap();
            assert_eq!(entry.class, WordClass::CHANGE | WordClass::INFLECTED);
            assert_eq!(entry.stem, WordHash::from_bytes("modify".bytes()));
        }
    }
}
