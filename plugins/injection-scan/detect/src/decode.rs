//! Finds and decodes base64, hex and percent-encoded text.

use std::ops::Range;

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use percent_encoding::percent_decode_str;

/// The base64 length of 12 bytes, which is about the shortest harmful command.
const MIN_RUN_LENGTH: usize = 16;
/// Encoders wrap lines at this width or more.
const MIN_WRAPPED_LINE_LENGTH: usize = 60;

const LENIENT_BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Calls `visit` with the byte range in `text` and the decoded content of each encoded run.
pub fn for_each_decoded(text: &str, mut visit: impl FnMut(Range<usize>, &str)) {
    let mut start = 0;
    while let Some(rest) = text.as_bytes().get(start..).filter(|rest| rest.len() >= MIN_RUN_LENGTH)
    {
        let span = start..start + measure_encoded_run(rest);
        start = span.end + 1;
        let run = text.get(span.clone()).filter(|run| run.len() >= MIN_RUN_LENGTH);
        if let Some(decoded) = run.and_then(decode_run) {
            visit(span, &decoded);
        }
    }
}

fn measure_encoded_run(bytes: &[u8]) -> usize {
    let mut line_start = 0;
    let mut is_part_of_run = |index: usize, byte: u8| match byte {
        b'\n' => index - std::mem::replace(&mut line_start, index + 1) >= MIN_WRAPPED_LINE_LENGTH,
        b' ' | b':' => index % 3 == 2 && is_between_hex_pairs(bytes, index),
        b'+' | b'/' | b'-' | b'_' | b'%' | b'\\' => true,
        _ => byte.is_ascii_alphanumeric(),
    };
    bytes.iter().enumerate().take_while(|&(index, &byte)| is_part_of_run(index, byte)).count()
}

fn is_between_hex_pairs(bytes: &[u8], index: usize) -> bool {
    let is_hex = |digits: &[u8]| digits.iter().all(u8::is_ascii_hexdigit);
    let is_pair = |start| bytes.get(start..start + 2).is_some_and(is_hex);
    is_pair(index - 2) && is_pair(index + 1)
}

fn decode_run(run: &str) -> Option<String> {
    if run.contains('%') {
        return decode_text(&percent_decode_str(run).collect::<Vec<_>>());
    }
    // Skips long identifiers, in which under a quarter of the bytes are digits or capitals.
    let digits_and_capitals =
        run.bytes().filter(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
    if digits_and_capitals.count() * 4 < run.len() {
        return None;
    }
    decode_hex(run).or_else(|| decode_base64(run))
}

fn decode_hex(run: &str) -> Option<String> {
    let digits = run.trim_start_matches("0x").replace("\\x", "").replace([' ', ':', '\n'], "");
    decode_text(&hex::decode(digits.get(..digits.len() / 2 * 2)?).ok()?)
}

/// Tries all four alignments, because `run` may be prefixed by a path or a word.
fn decode_base64(run: &str) -> Option<String> {
    let digits = run.replace('\n', "").replace('-', "+").replace('_', "/");
    (0..4).find_map(|offset| {
        let aligned = digits.get(offset..)?;
        let complete = aligned.get(..aligned.len() - usize::from(aligned.len() % 4 == 1))?;
        decode_text(&LENIENT_BASE64.decode(complete).ok()?)
    })
}

/// Returns the printable UTF-8 content of `bytes`, if that is at least 90% of their length.
fn decode_text(bytes: &[u8]) -> Option<String> {
    let chars = bytes.utf8_chunks().flat_map(|chunk| chunk.valid().chars());
    let text: String = chars.filter(|c| !c.is_control() || c.is_whitespace()).collect();
    (text.len() * 10 >= bytes.len() * 9).then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode_all(text: &str) -> Vec<String> {
        let mut decoded_runs = Vec::new();
        for_each_decoded(text, |_, decoded| decoded_runs.push(decoded.to_owned()));
        decoded_runs
    }

    #[test]
    fn decodes_base64_hex_and_percent_encoding() {
        for text in [
            "x=b25lIHR3byB0aHJlZQ==",
            "0x6f6e652074776f207468726565.",
            "see 6f 6e 65 20 74 77 6f 20 74 68 72 65 65",
            r"\x6f\x6e\x65\x20\x74\x77\x6f\x20\x74\x68\x72\x65\x65",
            "?q=one%20two%20three",
        ] {
            assert_eq!(decode_all(text), ["one two three"], "{text}");
        }
    }

    #[test]
    fn ignores_identifiers_digests_and_binary_data() {
        let text =
            "get_current_stock_price d41d8cd98f00b204e9800998ecf8427e iVBORw0KGgoAAAANSUhEUg";
        assert_eq!(decode_all(text), [""; 0]);
    }
}
