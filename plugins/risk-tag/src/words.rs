//! Splits identifiers of any case style into words.

/// Exceeds the length of every keyword, so a truncated word matches none.
const MAX_WORD_LENGTH: usize = 16;

/// A lowercase word padded with zeros, so that a lookup does not allocate.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub struct Word(u128);

impl Word {
    pub fn new(letters: &[u8]) -> Self {
        let mut padded = [0; MAX_WORD_LENGTH];
        padded
            .iter_mut()
            .zip(letters)
            .for_each(|(target, source)| *target = source.to_ascii_lowercase());
        Self(u128::from_le_bytes(padded))
    }
}

/// Splits `s3.getHTTPStatus` into `s`, `get`, `http` and `status`.
pub fn split_words(identifier: &str) -> impl Iterator<Item = Word> {
    let mut rest = identifier.as_bytes();
    std::iter::from_fn(move || {
        rest = rest.get(rest.iter().position(u8::is_ascii_alphabetic)?..)?;
        let uppercase_count = rest.iter().take_while(|byte| byte.is_ascii_uppercase()).count();
        let lowercase_count =
            rest.iter().skip(uppercase_count).take_while(|byte| byte.is_ascii_lowercase()).count();
        // The last capital of an acronym begins the next word.
        let length = if uppercase_count > 1 && lowercase_count > 0 {
            uppercase_count - 1
        } else {
            uppercase_count + lowercase_count
        };
        rest.split_off(..length).map(Word::new)
    })
}
