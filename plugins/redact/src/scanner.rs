//! Finds the credentials in one string.

use crate::assignments::AssignmentMatcher;
use crate::escapes::{MAX_NESTING_DEPTH, UnescapedText, find_escaped_segments};
use crate::formats::Format;
use crate::key_names::KeyKind;
use crate::placeholders;
use crate::secret::Secret;

pub struct Scanner {
    formats: Vec<Format>,
    assignments: AssignmentMatcher,
}

impl Scanner {
    pub fn new(patterns: &[String]) -> Result<Self, String> {
        let mut formats = Format::compile_built_in()?;
        for (index, pattern) in patterns.iter().enumerate() {
            formats.push(
                Format::compile_custom(pattern)
                    .map_err(|error| format!("patterns[{index}]: {error}"))?,
            );
        }
        let scanner = Self { formats, assignments: AssignmentMatcher::new()? };
        // The regex engines allocate on first use, which must happen before the snapshot is taken.
        scanner.find_secrets(
            b"see https://a:b@example.com/ for a token: Bearer eyJ -----BEGIN sk-",
            None,
        );
        Ok(scanner)
    }

    /// Returns the secrets in `text`, sorted and with overlaps merged. `key_kind` classifies the
    /// key whose value is `text`, if any.
    pub fn find_secrets(&self, text: &[u8], key_kind: Option<KeyKind>) -> Vec<Secret> {
        let mut secrets = self.find_nested_secrets(text, MAX_NESTING_DEPTH);
        secrets.extend(
            key_kind.and_then(|key_kind| placeholders::find_secret_in_value(key_kind, text)),
        );
        secrets.sort_by_key(|secret| secret.span.start);
        secrets.dedup_by(|later, earlier| {
            let overlaps = later.span.start < earlier.span.end;
            if overlaps {
                earlier.span.end = earlier.span.end.max(later.span.end);
            }
            overlaps
        });
        secrets
    }

    fn find_nested_secrets(&self, text: &[u8], remaining_depth: u8) -> Vec<Secret> {
        let mut secrets = Vec::new();
        for format in &self.formats {
            format.find_secrets(text, &mut secrets);
        }
        self.assignments.find_secrets(text, &mut secrets);

        for (offset, segment) in find_escaped_segments(text).take_while(|_| remaining_depth > 0) {
            let Some(unescaped) = UnescapedText::new(segment) else { continue };
            for Secret { rule, span } in
                self.find_nested_secrets(&unescaped.text, remaining_depth - 1)
            {
                let span = offset + unescaped.to_source_offset(span.start)
                    ..offset + unescaped.to_source_offset(span.end);
                secrets.push(Secret { rule, span });
            }
        }
        secrets
    }
}
