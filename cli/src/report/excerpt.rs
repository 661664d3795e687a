//! A finding's passage with its surrounding text.

use toolgate::{Capability, Escaped, Finding};

/// The maximum length of the context on each side of the passage, before escaping.
const CONTEXT_BYTES: usize = 60;

/// A passage and its context, escaped for display on a terminal.
pub struct Excerpt {
    pub before: String,
    pub passage: String,
    pub after: String,
}

impl Excerpt {
    /// Returns `None` if `finding` has no passage.
    pub fn from_finding(capability: &Capability, finding: &Finding) -> Option<Self> {
        let passage = finding.passage.as_deref().filter(|passage| !passage.is_empty())?;
        let text = capability.definition().string_at(&finding.pointer).unwrap_or_default();
        // A passage from a key, or from text that was later edited, is not found and gets no context.
        let (before, after) = text.split_once(passage).unwrap_or_default();
        let (omitted_prefix, before) =
            before.split_at(before.ceil_char_boundary(before.len().saturating_sub(CONTEXT_BYTES)));
        let (after, omitted_suffix) = after.split_at(after.floor_char_boundary(CONTEXT_BYTES));
        let ellipsis = |omitted: &str| if omitted.is_empty() { "" } else { "..." };
        Some(Self {
            before: format!("{}{}", ellipsis(omitted_prefix), Escaped(before)),
            passage: Escaped(passage).to_string(),
            after: format!("{}{}", Escaped(after), ellipsis(omitted_suffix)),
        })
    }
}
