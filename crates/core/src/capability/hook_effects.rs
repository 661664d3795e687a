//! Accumulated hook output.

use crate::{Finding, Json};

/// The edits, tags and findings that routes and hooks produced for one document.
#[derive(Clone, Debug, Default)]
pub struct HookEffects {
    /// The edited document, or `None` if it is unchanged.
    pub edited: Option<Json>,
    /// The names of the plugins that edited the document, in the order of their first edits.
    pub edited_by: Vec<String>,
    /// Sorted and deduplicated by [`add_tags`](Self::add_tags).
    pub tags: Vec<String>,
    /// In the order in which the hooks ran.
    pub findings: Vec<Finding>,
}

impl HookEffects {
    /// Inserts each of `tags` that is not yet present.
    pub fn add_tags(&mut self, tags: impl IntoIterator<Item = String>) {
        for tag in tags {
            if let Err(index) = self.tags.binary_search(&tag) {
                self.tags.insert(index, tag);
            }
        }
    }

    /// Adds the effects of a `later` hook, whose edit replaces any earlier edit.
    pub fn merge(&mut self, later: Self) {
        self.edited = later.edited.or(self.edited.take());
        for name in later.edited_by {
            if !self.edited_by.contains(&name) {
                self.edited_by.push(name);
            }
        }
        self.add_tags(later.tags);
        self.findings.extend(later.findings);
    }

    /// The first error finding.
    pub fn denial(&self) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.is_error())
    }
}
