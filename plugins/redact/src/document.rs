//! Traverses a JSON document and computes the edits that redact its credentials.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use toolgate_sdk::{Edit, Pointer, Value};

use crate::escapes::decode_base64;
use crate::key_names::KeyKind;
use crate::marker::{MARKER, URI_MARKER};
use crate::match_counts::MatchCounts;
use crate::raw_json::{Node, Object, RawJson};
use crate::scanner::Scanner;
use crate::secret::Secret;

/// A subtree under a longer pointer is replaced by one edit, because each edit repeats its pointer.
const MAX_POINTER_LENGTH: usize = 256;

/// The kind of content in a string, inferred from its object member.
#[derive(Clone, Copy, PartialEq)]
enum FieldKind {
    Text,
    Uri,
    Base64,
    Credential(KeyKind),
    /// Protocol state, which the client must receive unchanged.
    Opaque,
}

impl FieldKind {
    fn from_member(key: &str, parent: &Object<'_>, is_root: bool) -> Self {
        let get_sibling = |key| parent.find_string(key);
        let name = match key {
            "uri" => return Self::Uri,
            "blob" => return Self::Base64,
            "data" if matches!(get_sibling("type").as_deref(), Some("image" | "audio")) => {
                return Self::Base64;
            }
            "requestState"
                if is_root && get_sibling("resultType").as_deref() == Some("input_required") =>
            {
                return Self::Opaque;
            }
            // The client matches a progress notification to its request by this value.
            "progressToken" if is_root => return Self::Opaque,
            // Environment variables and headers are often lists of name-value pairs.
            "value" | "Value" => ["name", "key", "Name", "Key"].into_iter().find_map(get_sibling),
            _ => Some(key.into()),
        };
        name.and_then(|name| KeyKind::from_identifier(name.as_bytes()))
            .map_or(Self::Text, Self::Credential)
    }
}

pub struct Redactor<'a> {
    scanner: &'a Scanner,
    /// The current location. Never contains a key that holds a secret, because findings include it.
    pointer: Pointer,
    renamed_key_count: usize,
    pub match_counts: MatchCounts,
    pub edits: Vec<Edit>,
}

impl<'a> Redactor<'a> {
    pub fn new(scanner: &'a Scanner) -> Self {
        Self {
            scanner,
            pointer: Pointer::default(),
            renamed_key_count: 0,
            match_counts: MatchCounts::default(),
            edits: Vec::new(),
        }
    }

    /// Redacts the JSON `text` of a document.
    pub fn redact_document(&mut self, text: &str) {
        self.redact_value(RawJson::new(text), FieldKind::Text);
    }

    fn redact_value(&mut self, value: RawJson<'_>, field_kind: FieldKind) {
        if self.pointer.as_str().len() > MAX_POINTER_LENGTH {
            let initial_count = self.match_counts.count_matches();
            let copy = self.copy_redacted(value, field_kind);
            if self.match_counts.count_matches() > initial_count {
                self.push_edit(Some(copy));
            }
            return;
        }
        match value.parse_node() {
            Node::String(text) => {
                if let Some(redacted) = self.redact_string(&text, field_kind) {
                    self.push_edit(Some(redacted.into()));
                }
            }
            Node::Array(elements) => {
                for (index, element) in elements.enumerate() {
                    self.with_pointer_segment(&index.to_string(), |redactor| {
                        redactor.redact_value(element, field_kind)
                    });
                }
            }
            Node::Object(object) => {
                for (key, member) in object.iter() {
                    let field_kind =
                        FieldKind::from_member(key, &object, self.pointer.as_str().is_empty());
                    if let Some(redacted_key) = self.redact_key(key, &object) {
                        let copy = self.copy_redacted(member, field_kind);
                        self.with_pointer_segment(&redacted_key, |redactor| {
                            redactor.push_edit(Some(copy))
                        });
                        self.with_pointer_segment(key, |redactor| redactor.push_edit(None));
                    } else {
                        self.with_pointer_segment(key, |redactor| {
                            redactor.redact_value(member, field_kind)
                        });
                    }
                }
            }
            Node::Scalar(_) => {}
        }
    }

    /// Returns a redacted copy of `value`, for a subtree that cannot be edited in place.
    fn copy_redacted(&mut self, value: RawJson<'_>, field_kind: FieldKind) -> Value {
        match value.parse_node() {
            Node::String(text) => {
                self.redact_string(&text, field_kind).unwrap_or_else(|| text.into_owned()).into()
            }
            Node::Array(elements) => {
                elements.map(|element| self.copy_redacted(element, field_kind)).collect()
            }
            Node::Object(object) => (object.iter())
                .map(|(key, member)| {
                    let redacted_key = self.redact_key(key, &object).unwrap_or_else(|| key.into());
                    let field_kind = FieldKind::from_member(key, &object, false);
                    (redacted_key, self.copy_redacted(member, field_kind))
                })
                .collect(),
            // With `arbitrary_precision`, every valid literal parses.
            Node::Scalar(literal) => literal.parse().unwrap_or_default(),
        }
    }

    /// Returns the redacted form of `key` with a numeric suffix that is unique among `siblings`, or
    /// `None` if `key` contains no credential.
    fn redact_key(&mut self, key: &str, siblings: &Object<'_>) -> Option<String> {
        let redacted = self.redact_string(key, FieldKind::Text)?;
        loop {
            self.renamed_key_count += 1;
            let numbered = format!("{redacted}#{}", self.renamed_key_count);
            if !siblings.contains_key(&numbered) {
                return Some(numbered);
            }
        }
    }

    /// Returns the redacted form of `text`, or `None` if it contains no credential.
    fn redact_string(&mut self, text: &str, field_kind: FieldKind) -> Option<String> {
        if field_kind == FieldKind::Opaque {
            return None;
        }
        if field_kind == FieldKind::Base64
            && let Some(bytes) = decode_base64(text)
        {
            // An edit would corrupt a binary file.
            if memchr::memchr(0, &bytes).is_some() {
                return None;
            }
            return self.redact_bytes(&bytes, field_kind).map(|redacted| BASE64.encode(redacted));
        }
        let redacted = self.redact_bytes(text.as_bytes(), field_kind)?;
        // A custom pattern can end inside a multi-byte character.
        Some(String::from_utf8_lossy_owned(redacted))
    }

    fn redact_bytes(&mut self, text: &[u8], field_kind: FieldKind) -> Option<Vec<u8>> {
        let key_kind = if let FieldKind::Credential(kind) = field_kind { Some(kind) } else { None };
        let secrets = self.scanner.find_secrets(text, key_kind);
        if secrets.is_empty() {
            return None;
        }
        let mut redacted = Vec::with_capacity(text.len());
        let mut copied = 0;
        for Secret { rule, span } in secrets {
            self.match_counts.record_match(rule, &self.pointer);
            // Brackets would make a URI invalid.
            let in_uri = field_kind == FieldKind::Uri || rule == "url-password";
            redacted.extend(text.get(copied..span.start).unwrap_or_default());
            redacted.extend(if in_uri { URI_MARKER } else { MARKER }.as_bytes());
            copied = span.end;
        }
        redacted.extend(text.get(copied..).unwrap_or_default());
        Some(redacted)
    }

    fn with_pointer_segment(&mut self, segment: &str, action: impl FnOnce(&mut Self)) {
        self.pointer.push(segment);
        action(self);
        self.pointer.pop();
    }

    fn push_edit(&mut self, value: Option<Value>) {
        self.edits.push(Edit { pointer: self.pointer.to_string(), value });
    }
}
