//! Computes the Unicode UTS 39 skeletons of names, for detecting confusables.

use unicode_normalization::UnicodeNormalization;
use unicode_security::{MixedScript, skeleton};

/// The degree to which a name is obfuscated. Of two confusable names, the one with the higher level
/// is treated as the spoof.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum ObfuscationLevel {
    None,
    /// An ASCII character that is confusable with a letter, as in `read_fi1e`.
    AsciiConfusable,
    NonAscii,
    MixedScripts,
    Invisible,
}

impl ObfuscationLevel {
    pub fn from_name(name: &str) -> Self {
        if name.trim() != name || name.chars().any(is_invisible) {
            Self::Invisible
        } else if name.is_ascii() {
            if has_ascii_confusable(name) { Self::AsciiConfusable } else { Self::None }
        } else if name.is_single_script() {
            Self::NonAscii
        } else {
            Self::MixedScripts
        }
    }
}

/// Returns a key that is equal for visually confusable names.
pub fn compute_skeleton(name: &str) -> String {
    skeleton(&strip_invisible(name)).collect()
}

/// Like [`compute_skeleton`], but also ignores case and separators.
pub fn compute_loose_skeleton(name: &str) -> String {
    skeleton(&strip_invisible(name).to_lowercase()).filter(|c| !"_-. ".contains(*c)).collect()
}

fn strip_invisible(name: &str) -> String {
    // NFKD maps full-width and other compatibility forms, most of which the UTS 39 table omits.
    let visible: String = name.chars().filter(|c| !is_invisible(*c)).nfkd().collect();
    visible.trim().into()
}

fn has_ascii_confusable(name: &str) -> bool {
    // `I` and `O` count only in lower snake or kebab case, since camel case uses capitals normally.
    let is_lower_snake_case = name.contains(['_', '-'])
        && !name.contains(|c: char| c.is_ascii_uppercase() && !"IO".contains(c));
    let is_confusable = |byte| b"01|".contains(byte) || is_lower_snake_case && b"IO".contains(byte);
    name.as_bytes().array_windows().any(|[left, right]| {
        is_confusable(left) && right.is_ascii_lowercase()
            || left.is_ascii_lowercase() && is_confusable(right)
    })
}

/// Returns whether `c` is a control character, a default-ignorable code point or the blank Braille
/// pattern.
fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c as u32,
            0xAD | 0x34F | 0x61C | 0x115F..=0x1160 | 0x17B4..=0x17B5 | 0x180B..=0x180F
            | 0x200B..=0x200F | 0x202A..=0x202E | 0x2060..=0x206F | 0x2800 | 0x3164
            | 0xFE00..=0xFE0F | 0xFEFF | 0xFFA0 | 0xFFF0..=0xFFF8 | 0x1BCA0..=0x1BCA3
            | 0x1D173..=0x1D17A | 0xE0000..=0xE0FFF)
}
