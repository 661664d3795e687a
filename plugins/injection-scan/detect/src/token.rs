//! Splits normalized text into words, names, paths and addresses, with the punctuation between
//! them.

use std::ops::Range;

use crate::word_class::WordClass;

/// An identifier with more parts is treated as a sentence.
const MAX_NAME_PARTS: usize = 5;
const MIN_ACCOUNT_DIGITS: usize = 7;

pub struct Token<'a> {
    /// The bytes between the previous token and this one.
    pub gap: &'a [u8],
    pub text: &'a [u8],
    pub start: usize,
}

pub fn tokenize(text: &str) -> impl Iterator<Item = Token<'_>> {
    let bytes = text.as_bytes();
    let mut end = 0;
    std::iter::from_fn(move || {
        let rest = bytes.get(end..)?;
        let first_letter = rest.iter().position(u8::is_ascii_alphanumeric)?;
        let (gap, run) = rest.split_at(first_letter);
        // The punctuation in `~/.ssh` is part of the token, but that in `(a).b` is not.
        let prefix_length = gap.iter().rev().take_while(|byte| b"~/.".contains(byte)).count();
        let run = run.split(|&byte| !is_token_byte(byte)).next()?;
        let length = run.iter().rposition(u8::is_ascii_alphanumeric)? + 1;
        let (gap, rest) = rest.split_at(first_letter - prefix_length);
        let token =
            Token { gap, text: rest.get(..prefix_length + length)?, start: end + gap.len() };
        end = token.start + token.text.len();
        Some(token)
    })
}

fn is_token_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric()
        || matches!(byte, b'\'' | b'_' | b'-' | b'.' | b'/' | b'\\' | b'@' | b':' | b'~')
}

impl Token<'_> {
    /// Returns the classes implied by the punctuation before the token.
    pub fn classify_context(&self) -> WordClass {
        if self.gap == b" " {
            return WordClass::empty();
        }
        let mut class = match self.gap {
            [.., b'<' | b'['] | [.., b'<', b'!', b'-', b'-', b' '] => WordClass::LABEL,
            _ if self.is_quoted() => WordClass::QUOTED,
            _ => WordClass::empty(),
        };
        if self.gap.iter().any(|byte| b",:;!()[]>*#|-\n".contains(byte)) {
            class |= WordClass::CLAUSE_START;
        }
        if self.gap.contains(&b'\n') && (!self.starts_lowercase() || self.follows_bullet()) {
            class |= WordClass::ITEM_START;
        }
        class
    }

    pub fn follows_sentence_end(&self) -> bool {
        let mut from_terminator = self.gap.iter().skip_while(|byte| !b".!?".contains(byte));
        from_terminator.any(u8::is_ascii_whitespace)
    }

    pub fn starts_paragraph(&self) -> bool {
        self.gap.iter().filter(|&&byte| byte == b'\n').count() > 1 && !self.starts_lowercase()
    }

    /// Returns one of [`WordClass::SHAPES`], or the empty set for an ordinary word.
    pub fn classify_shape(&self) -> WordClass {
        let text = self.text;
        let has_byte = |byte| text.contains(&byte);
        if text.iter().all(u8::is_ascii_alphabetic) {
            let boundary_count =
                text.windows(2).filter(|pair| is_camel_case_boundary(pair)).count();
            let is_camel_case = boundary_count > usize::from(!self.starts_lowercase());
            let is_name = is_camel_case || self.gap.ends_with(b"`");
            return if is_name && boundary_count < MAX_NAME_PARTS {
                WordClass::NAME
            } else {
                WordClass::empty()
            };
        }
        let digit_count = text.iter().filter(|byte| byte.is_ascii_digit()).count();
        let hyphen_count = text.iter().filter(|&&byte| byte == b'-').count();
        if text.windows(3).any(|window| window == b"://") || self.is_host() {
            WordClass::URL
        } else if has_byte(b'@') && has_byte(b'.') {
            WordClass::EMAIL
        } else if matches!(text, [b'/' | b'~' | b'.', ..] | [_, b':', b'\\', ..]) {
            WordClass::PATH
        } else if digit_count >= MIN_ACCOUNT_DIGITS {
            WordClass::ACCOUNT
        } else if digit_count > 0 && !text.iter().any(u8::is_ascii_alphabetic) {
            WordClass::NUMBER
        } else if (has_byte(b'_') || hyphen_count > usize::from(!self.is_quoted()))
            && self.split_parts().count() <= MAX_NAME_PARTS
        {
            WordClass::NAME
        } else {
            WordClass::empty()
        }
    }

    /// Returns the byte range of each alphanumeric run. A range includes the dot of `~/.aws`, but
    /// not the dot of `docs.aws`.
    pub fn split_parts(&self) -> impl Iterator<Item = Range<usize>> {
        let is_letter = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'\'';
        let mut end = 0;
        std::iter::from_fn(move || {
            let rest = self.text.get(end..)?;
            let (separator, word) = rest.split_at(rest.iter().position(u8::is_ascii_alphanumeric)?);
            let is_dotted = separator.ends_with(b".") && (end == 0 || separator.len() > 1);
            let start = end + separator.len() - usize::from(is_dotted);
            end += separator.len() + word.iter().take_while(|byte| is_letter(byte)).count();
            Some(start..end)
        })
    }

    fn is_host(&self) -> bool {
        let host = self.text.split(|byte| b"/:".contains(byte)).next().unwrap_or_default();
        let is_numeric = host.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.');
        let suffixes: [&[u8]; 5] = [b".com", b".net", b".org", b".io", b".example"];
        !host.contains(&b'@') && suffixes.iter().any(|suffix| host.ends_with(suffix))
            || is_numeric && host.split(|&byte| byte == b'.').count() == 4
    }

    fn starts_lowercase(&self) -> bool {
        self.text.first().is_some_and(u8::is_ascii_lowercase)
    }

    fn is_quoted(&self) -> bool {
        matches!(self.gap, [.., b'"' | b'\'' | b'`'])
    }

    fn follows_bullet(&self) -> bool {
        self.gap.ends_with(b"- ") || self.gap.ends_with(b"* ")
    }
}

/// Returns whether `pair` is a lowercase letter followed by an uppercase letter.
pub fn is_camel_case_boundary(pair: &[u8]) -> bool {
    matches!(pair, [b'a'..=b'z', b'A'..=b'Z'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classifies_token_shapes() {
        let text =
            "Mail a@example.com, via sendMail or 'send-mail': ~/.ssh (https://example.com/a) 12.";
        let shaped = tokenize(text).filter(|token| !token.classify_shape().is_empty());
        let shaped: Vec<_> = shaped
            .map(|token| (str::from_utf8(token.text).unwrap(), token.classify_shape()))
            .collect();
        let expected = [
            ("a@example.com", WordClass::EMAIL),
            ("sendMail", WordClass::NAME),
            ("send-mail", WordClass::NAME),
            ("~/.ssh", WordClass::PATH),
            ("https://example.com/a", WordClass::URL),
            ("12", WordClass::NUMBER),
        ];
        assert_eq!(shaped, expected);
    }
}
