//! JSON Schemas of the scalar types in a manifest.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use crate::digest::Digest;

/// The schema of a duration, such as `"30s"`.
pub struct Duration;

/// The schema of a byte count, such as `"64MiB"`.
pub struct Size;

macro_rules! impl_json_schema {
    ($($type:ident as $name:literal: $schema:tt,)*) => {$(
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                $name.into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

impl_json_schema! {
    Duration as "Duration": { "type": "string", "examples": ["100ms", "30s", "10m"] },
    Size as "Size": { "type": ["string", "integer"], "examples": ["64MiB"] },
    Digest as "Hash": { "type": "string", "pattern": "^(sha256:)?[0-9a-fA-F]{64}$" },
}
