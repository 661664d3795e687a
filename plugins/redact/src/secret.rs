//! A credential that was found in a text.

use std::ops::Range;

pub struct Secret {
    pub rule: &'static str,
    pub span: Range<usize>,
}
