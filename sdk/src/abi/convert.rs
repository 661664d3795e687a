//! Conversions between the contract's records and the SDK's types.

use super::worlds::ServerMessage::exports::toolgate::plugin::server_message;
use super::worlds::types;
use crate::{
    Answer, Call, Capability, Document, Edit, Finding, Kind, Message, Reply, Severity, Verdict,
};

impl From<types::Capability> for Capability {
    fn from(capability: types::Capability) -> Self {
        Self {
            server: capability.server,
            kind: match capability.kind {
                types::Kind::Tool => Kind::Tool,
                types::Kind::Prompt => Kind::Prompt,
                types::Kind::Resource => Kind::Resource,
                types::Kind::ResourceTemplate => Kind::ResourceTemplate,
                types::Kind::Instructions => Kind::Instructions,
            },
            name: capability.name,
            definition: Document::from_host(capability.definition),
            tags: capability.tags,
        }
    }
}

impl From<types::Call> for Call {
    fn from(call: types::Call) -> Self {
        Self {
            capability: call.capability.into(),
            arguments: Document::from_host(call.arguments),
            claims: call.claims.map(Document::from_host),
        }
    }
}

impl From<types::Reply> for Reply {
    fn from(reply: types::Reply) -> Self {
        let failed = matches!(reply, types::Reply::Failure(_));
        let (types::Reply::Success(body) | types::Reply::Failure(body)) = reply;
        Self { body: Document::from_host(body), failed }
    }
}

impl From<server_message::Message> for Message {
    fn from(message: server_message::Message) -> Self {
        Self {
            server: message.server,
            method: message.method,
            params: Document::from_host(message.params),
            claims: message.claims.map(Document::from_host),
        }
    }
}

impl From<Answer> for types::Answer {
    fn from(answer: Answer) -> Self {
        Self {
            verdict: match answer.verdict() {
                Verdict::Continue => types::Verdict::Continue,
                Verdict::Modify => {
                    types::Verdict::Modify(answer.edits.into_iter().map(Into::into).collect())
                }
                Verdict::Deny => types::Verdict::Deny,
            },
            tags: answer.tags,
            findings: answer.findings.into_iter().map(Into::into).collect(),
        }
    }
}

impl From<Edit> for types::Edit {
    fn from(edit: Edit) -> Self {
        Self { pointer: edit.pointer, value: edit.value.map(|value| value.to_string()) }
    }
}

impl From<Finding> for types::Finding {
    fn from(finding: Finding) -> Self {
        Self {
            rule: finding.rule,
            severity: match finding.severity {
                Severity::Error => types::Severity::Error,
                Severity::Warning => types::Severity::Warning,
                Severity::Info => types::Severity::Info,
            },
            pointer: finding.pointer,
            message: finding.message,
            passage: finding.passage,
        }
    }
}
