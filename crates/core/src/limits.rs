//! `[limits]`: input size limits.

use bytesize::ByteSize;
use serde::Deserialize;
use serde::de::Error as _;

use crate::json::MAX_DEPTH;

/// Input size limits. Input that exceeds a limit is rejected.
#[derive(Clone, Copy, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// Maximum bytes in one message, and in all the pages of one list. The default is 64 MiB.
    #[serde(deserialize_with = "deserialize_size")]
    #[cfg_attr(feature = "schema", schemars(with = "crate::schema::Size"))]
    pub message: usize,
    /// Maximum bytes in all the messages that the process buffers. The default is 512 MiB. A value
    /// under four times `message` is raised to that.
    #[serde(deserialize_with = "deserialize_size")]
    #[cfg_attr(feature = "schema", schemars(with = "crate::schema::Size"))]
    pub buffer: usize,
    /// Maximum bytes in one definition. The default is 1 MiB.
    #[serde(deserialize_with = "deserialize_size")]
    #[cfg_attr(feature = "schema", schemars(with = "crate::schema::Size"))]
    pub definition: usize,
    /// Maximum bytes in the arguments of a call that needs approval. The default is 1 MiB.
    #[serde(deserialize_with = "deserialize_size")]
    #[cfg_attr(feature = "schema", schemars(with = "crate::schema::Size"))]
    pub approval: usize,
    /// Maximum JSON nesting depth of evaluated values, from 1 to 200. The default is 100.
    #[serde(deserialize_with = "deserialize_depth")]
    pub depth: usize,
    /// Maximum definitions in one server's catalog. The default is 50,000.
    pub entries: usize,
    /// Maximum pages in one list. The default is 1,000.
    pub pages: usize,
}

impl Limits {
    /// The highest limits, for parsing stored data that was accepted under a different manifest.
    #[doc(hidden)]
    pub const MAX: Self = Self {
        message: usize::MAX,
        buffer: usize::MAX,
        definition: usize::MAX,
        approval: usize::MAX,
        depth: MAX_DEPTH,
        entries: usize::MAX,
        pages: usize::MAX,
    };
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message: 64 << 20,
            buffer: 512 << 20,
            definition: 1 << 20,
            approval: 1 << 20,
            depth: 100,
            entries: 50_000,
            pages: 1_000,
        }
    }
}

/// Deserializes a byte count from an integer or a string such as `"64MiB"`.
///
/// # Errors
///
/// Fails if the value is not a size, or overflows `usize`.
pub fn deserialize_size<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<usize, D::Error> {
    usize::try_from(ByteSize::deserialize(deserializer)?.as_u64()).map_err(D::Error::custom)
}

fn deserialize_depth<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    match usize::deserialize(deserializer)? {
        depth @ 1..=MAX_DEPTH => Ok(depth),
        depth => Err(D::Error::custom(format!(
            "`limits.depth` is {depth}, but must be from 1 to {MAX_DEPTH}"
        ))),
    }
}
