//! The `toolgate_status` tool, which reports hidden definitions because clients hide stderr.
//!
//! A model reads its text, so the text has only counts and the review command, and no server text.

use serde_json::json;
use toolgate::{Catalog, Json, JsonObject, STATUS_TOOL, Verdict};

pub(super) struct StatusTool {
    text: String,
}

impl StatusTool {
    /// Returns `None` if `catalog` has no definition for the user to review.
    pub(super) fn from_catalog(catalog: &Catalog, review_command: &str) -> Option<Self> {
        let held_count =
            catalog.report().filter(|capability| capability.verdict() == Verdict::Hold).count();
        let dropped_count =
            catalog.report().filter(|capability| capability.is_dropped_by_default()).count();
        if held_count + dropped_count == 0 {
            return None;
        }
        let text = format!(
            "Toolgate is hiding some of this server's definitions: {held_count} held as new or \
             changed until the user approves them, and {dropped_count} dropped as unsafe. If \
             something seems to be missing, tell the user. The review is theirs to make, by \
             running this in a terminal:\n{review_command}"
        );
        Some(Self { text })
    }

    /// Returns the tool's entry in `tools/list`.
    pub(super) fn to_definition(&self) -> Json {
        Json::from(json!({
            "name": STATUS_TOOL,
            "description": self.text,
            "inputSchema": { "type": "object", "properties": {} },
            "annotations": { "readOnlyHint": true, "openWorldHint": false },
        }))
    }

    /// Returns the result of a call to the tool.
    pub(super) fn to_result(&self) -> JsonObject {
        JsonObject::default().with("content", json!([{ "type": "text", "text": self.text }]))
    }
}
