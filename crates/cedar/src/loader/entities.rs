//! Parsing static entities: Cedar's JSON format, plus the shorthands that ToolHive accepts.

use std::collections::BTreeMap;
use std::error::Error;

use cedar_policy_core::entities::{Entities, EntityJsonParser, NoEntitiesSchema, TCComputation};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use toolgate_core::{Diagnostic, SourceFile};

use crate::extensions::EXTENSIONS;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawEntity {
    uid: RawUid,
    attrs: Option<Map<String, Value>>,
    parents: Option<Vec<RawUid>>,
    tags: Option<Map<String, Value>>,
}

impl RawEntity {
    /// Converts to Cedar's native format, which requires `attrs` and `parents`.
    fn into_cedar_json(self) -> Value {
        json!({
            "uid": self.uid,
            "attrs": self.attrs.unwrap_or_default(),
            "parents": self.parents.unwrap_or_default(),
            "tags": self.tags.unwrap_or_default(),
        })
    }
}

#[derive(Clone, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(try_from = "Value")]
struct RawUid {
    #[serde(rename = "type")]
    entity_type: String,
    id: String,
}

impl RawUid {
    /// Parses `Tool::pay` or `Tool::"pay"`.
    fn from_shorthand(shorthand: &str) -> Option<Self> {
        let quoted = shorthand.strip_suffix('"').and_then(|rest| rest.split_once("::\""));
        // Without quotes, a second `::` could belong to either the type or the id.
        let (entity_type, id) =
            quoted.or_else(|| shorthand.split_once("::").filter(|(_, id)| !id.contains("::")))?;
        Some(Self { entity_type: entity_type.into(), id: id.into() })
    }

    /// Parses `{"type": ..., "id": ...}`, optionally wrapped in `{"__entity": ...}`.
    fn from_object(object: &Value) -> Option<Self> {
        let fields = object.get("__entity").unwrap_or(object);
        Some(Self {
            entity_type: fields.get("type")?.as_str()?.into(),
            id: fields.get("id")?.as_str()?.into(),
        })
    }
}

impl TryFrom<Value> for RawUid {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let uid = match &value {
            Value::String(shorthand) => Self::from_shorthand(shorthand),
            object => Self::from_object(object),
        };
        uid.ok_or(r#"expected a uid, such as {"type": "Tool", "id": "pay"}"#)
    }
}

/// Parses `files` and computes the transitive closure of the parents. If a uid is repeated, the
/// last entity with that uid is used.
pub(super) fn parse_entities(files: &[SourceFile]) -> Result<Entities, Diagnostic> {
    let mut entities_by_uid = BTreeMap::new();
    let mut file_names = Vec::new();
    for file in files.iter().filter(|file| !file.text().trim().is_empty()) {
        let entities: Option<Vec<RawEntity>> =
            serde_json::from_str(file.text()).map_err(|error| {
                Diagnostic::from_json(&error, file).with_context("invalid entities")
            })?;
        for entity in entities.unwrap_or_default() {
            entities_by_uid.insert(entity.uid.clone(), entity.into_cedar_json());
        }
        file_names.push(file.name());
    }
    let parser =
        EntityJsonParser::new(None::<&NoEntitiesSchema>, &EXTENSIONS, TCComputation::ComputeNow);
    parser.from_json_value(entities_by_uid.into_values().collect()).map_err(|error| {
        let file_names = file_names.join("` or `");
        let causes = format_error_chain(&error);
        Diagnostic::new(format!("invalid entities in `{file_names}`: {causes}")).with_help(
            r#"attributes cannot be null, parents cannot form a cycle, and a fraction is {"__extn": {"fn": "decimal", "arg": "1.5"}}"#,
        )
    })
}

fn format_error_chain(error: &dyn Error) -> String {
    let causes = std::iter::successors(Some(error), |cause| (*cause).source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
