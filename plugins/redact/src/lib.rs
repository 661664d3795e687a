//! Redacts credentials in replies and server messages. Denies a call that would store a redaction
//! marker, and optionally one that contains a credential.

mod assignments;
mod document;
mod escapes;
mod formats;
mod key_names;
mod marker;
mod match_counts;
mod placeholders;
mod raw_json;
mod scanner;
mod secret;
#[cfg(test)]
mod tests;
mod write_back;

use schemars::JsonSchema;
use serde::Deserialize;
use toolgate_sdk::{
    After, Answer, Before, Call, Document, Finding, HookOrder, Kind, Message, Plugin, Reply,
    ServerMessage, Severity, Value,
};

use crate::document::Redactor;
use crate::scanner::Scanner;
use crate::write_back::find_stored_marker;

const WRITE_BACK_MESSAGE: &str = "an argument contains a redaction marker, which stands for a \
    hidden credential and would overwrite it; edit only the parts that have no marker, leave the \
    marker out, or ask the user to make this change";

/// Additional credential patterns, and the checks on call arguments.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    /// Additional regular expressions. If one has a group named `secret`, only that group is
    /// redacted.
    patterns: Vec<String>,
    /// Denies a call whose arguments contain a credential.
    deny_arguments: bool,
    /// The names of tools whose arguments may contain a redaction marker.
    allow_marker_in: Vec<String>,
}

struct Redact {
    scanner: Scanner,
    settings: Settings,
}

impl Redact {
    fn redact_document(&self, document: &Document) -> Answer {
        let mut redactor = Redactor::new(&self.scanner);
        redactor.redact_document(document.text());
        let mut answer: Answer =
            redactor.match_counts.into_findings(Severity::Warning, "redacted").collect();
        answer.edits = redactor.edits;
        answer
    }

    fn check_credentials(&self, call: &Call) -> Answer {
        if !self.settings.deny_arguments {
            return Answer::pass();
        }
        let mut redactor = Redactor::new(&self.scanner);
        redactor.redact_document(call.arguments.text());
        // A resource read has no arguments, but its URI is sent to the server.
        if call.capability.kind == Kind::Resource {
            redactor.redact_document(&Value::from(call.capability.name.as_str()).to_string());
        }
        redactor.match_counts.into_findings(Severity::Error, "the call contains").collect()
    }

    fn check_write_back(&self, call: &Call) -> Option<Finding> {
        if self.settings.allow_marker_in.contains(&call.capability.name) {
            return None;
        }
        let pointer = find_stored_marker(call)?;
        let finding = Finding::error("write-back", WRITE_BACK_MESSAGE);
        // A key in `pointer` can itself be a credential.
        let is_safe = self.scanner.find_secrets(pointer.as_bytes(), None).is_empty();
        Some(if is_safe { finding.at(pointer) } else { finding })
    }
}

impl Plugin for Redact {
    type Settings = Settings;

    fn configure(settings: Settings) -> Result<Self, String> {
        Ok(Self { scanner: Scanner::new(&settings.patterns)?, settings })
    }
}

impl Before for Redact {
    fn before(&self, call: &Call) -> Answer {
        let mut answer = self.check_credentials(call);
        answer.findings.extend(self.check_write_back(call));
        answer
    }
}

impl After for Redact {
    fn after(&self, _: &Call, reply: &Reply) -> Answer {
        self.redact_document(&reply.body)
    }
}

impl ServerMessage for Redact {
    fn on_message(&self, message: &Message) -> Answer {
        self.redact_document(&message.params)
    }
}

impl HookOrder for Redact {
    /// A truncated or reformatted credential matches no pattern.
    fn needs_unedited_input(&self) -> bool {
        true
    }
}

toolgate_sdk::plugin!(Redact: Before, After, ServerMessage, HookOrder);
