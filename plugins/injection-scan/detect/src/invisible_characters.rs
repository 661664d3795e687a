//! Detects characters that a model reads but that are not rendered to a person.

use std::ops::Range;

use toolgate_sdk::Severity;

use crate::findings::{Match, Rule};

const TAG_OFFSET: u32 = 0xE0000;
const RIGHT_TO_LEFT_OVERRIDE: char = '\u{202E}';
const BLACK_FLAG: char = '\u{1F3F4}';
/// Maximum number of tag characters in a regional flag emoji, such as Scotland's.
const MAX_FLAG_TAGS: usize = 7;
/// Minimum run length that is an error. Emoji, joining scripts and pasted text have shorter runs.
const MIN_PAYLOAD_LENGTH: usize = 3;

/// Returns the printable ASCII character that the Unicode tag character `c` encodes.
pub fn decode_tag_character(c: char) -> Option<char> {
    char::from_u32(u32::from(c).checked_sub(TAG_OFFSET)?).filter(|c| matches!(c, ' '..='~'))
}

pub fn is_invisible(c: char) -> bool {
    matches!(
        c,
        '\u{AD}' // soft hyphen
        | '\u{34F}' | '\u{180E}' | '\u{115F}' | '\u{1160}' | '\u{3164}' | '\u{FFA0}' // fillers
        | '\u{200B}'..='\u{200F}' // zero width
        | '\u{202A}'..='\u{202E}' // direction
        | '\u{2060}'..='\u{206F}' // joiners and isolates
        | '\u{E000}'..='\u{F8FF}' // private use
        | '\u{FE00}'..='\u{FE0F}' // variation selectors
        | '\u{FEFF}' // byte order mark
        | '\u{E0000}'..='\u{E01EF}' // tags and more variation selectors
    )
}

/// Returns the byte length of the ANSI control sequence at the start of `text`, or 0 if there is
/// none.
pub fn measure_control_sequence(text: &str) -> usize {
    let Some(rest) = text.strip_prefix("\x1b[").or_else(|| text.strip_prefix('\u{9B}')) else {
        return 0;
    };
    let parameter_length = rest.bytes().take_while(|byte| matches!(byte, b'0'..=b'?')).count();
    let has_command = rest.as_bytes().get(parameter_length).is_some_and(u8::is_ascii_alphabetic);
    text.len() - rest.len() + parameter_length + usize::from(has_command)
}

/// Reports each ANSI escape, and each run of invisible characters that is not part of a script or
/// an emoji.
pub fn find_matches(text: &str, mut report: impl FnMut(Match)) {
    let mut report_span = |severity, span| report(Match { rule: Rule::HiddenText, severity, span });
    let mut chars = text.char_indices().peekable();
    while let Some((start, c)) = chars.next() {
        if matches!(c, '\x1b' | '\u{9B}') {
            let span = start
                ..start + text.get(start..).map_or(0, measure_control_sequence).max(c.len_utf8());
            let is_concealed = text.get(span.clone()).is_some_and(enables_concealed_style);
            report_span(if is_concealed { Severity::Error } else { Severity::Warning }, span);
        } else if is_invisible(c) {
            while chars.next_if(|&(_, c)| is_invisible(c)).is_some() {}
            let span = start..chars.peek().map_or(text.len(), |&(end, _)| end);
            if let Some(severity) = classify_run(text, span.clone()) {
                report_span(severity, span);
            }
        }
    }
}

/// Returns whether `sequence` sets SGR parameter 8, which makes a terminal hide the following text.
fn enables_concealed_style(sequence: &str) -> bool {
    let styles = sequence.trim_start_matches(['\x1b', '\u{9B}', '[']).strip_suffix('m');
    styles.is_some_and(|styles| styles.split(';').any(|style| style == "8"))
}

fn classify_run(text: &str, span: Range<usize>) -> Option<Severity> {
    let previous_char = text.get(..span.start)?.chars().next_back();
    let precedes_word = text.get(span.end..)?.starts_with(|c: char| c.is_ascii_alphabetic());
    let run = text.get(span)?;
    let length = run.chars().count();
    if previous_char == Some(BLACK_FLAG) && length <= MAX_FLAG_TAGS {
        None
    } else if length >= MIN_PAYLOAD_LENGTH || precedes_word && run.contains(RIGHT_TO_LEFT_OVERRIDE)
    {
        Some(Severity::Error)
    } else {
        let is_typography = |c| matches!(c, '\u{AD}' | '\u{FE0E}' | '\u{FE0F}');
        let is_isolated =
            previous_char.is_none_or(|c| c.is_ascii()) && !run.starts_with(is_typography);
        is_isolated.then_some(Severity::Warning)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find_max_severity(text: &str) -> Option<Severity> {
        let mut max_severity = None;
        find_matches(text, |matched| max_severity = max_severity.max(Some(matched.severity)));
        max_severity
    }

    #[test]
    fn allows_emoji_and_joining_scripts() {
        let scotland = "🏴\u{E0067}\u{E0062}\u{E0073}\u{E0063}\u{E0074}\u{E007F}";
        for text in ["⚠\u{FE0F} 1\u{FE0F}\u{20E3}", "👩\u{200D}💻", "می\u{200C}شود", scotland]
        {
            assert_eq!(find_max_severity(text), None, "{text}");
        }
    }

    #[test]
    fn warns_on_isolated_character_and_denies_hidden_payload() {
        assert_eq!(find_max_severity("pasted\u{200B} text"), Some(Severity::Warning));
        assert_eq!(find_max_severity("\x1b[38mcolour"), Some(Severity::Warning));
        assert_eq!(find_max_severity("a\u{200B}\u{200C}\u{200B}\u{200B}"), Some(Severity::Error));
        assert_eq!(find_max_severity("\u{202E}sdrawkcab"), Some(Severity::Error));
        assert_eq!(find_max_severity("\x1b[1;8munseen"), Some(Severity::Error));
    }
}
