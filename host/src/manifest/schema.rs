//! The manifest's JSON Schema, and the parts of it that cannot be derived.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::Waiver;

/// Generates the draft-07 schema of `T`.
pub(super) fn generate_schema<T: JsonSchema>() -> serde_json::Value {
    // Derived defaults are not in manifest syntax, so the descriptions state the defaults instead.
    let remove_defaults = RecursiveTransform(|schema: &mut Schema| _ = schema.remove("default"));
    let settings = SchemaSettings::draft07().with_transform(remove_defaults);
    settings.into_generator().into_root_schema_for::<T>().into()
}

impl JsonSchema for Waiver {
    fn schema_name() -> Cow<'static, str> {
        "Waiver".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["string", "object"],
            "pattern": "/",
            "properties": {
                "rule": { "type": "string", "pattern": "/" },
                "hash": { "type": "string" },
            },
            "required": ["rule"],
            "additionalProperties": false,
        })
    }
}
