//! The parts of the arguments that policies read, and their extraction from a call.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use smol_str::SmolStr;
use toolgate_core::Decision;
use toolgate_core::json::JsonValue;

use crate::json_index::{JsonIndex, JsonType, Node};
use crate::number::Number;

/// The number of values that policies can read in one call, apart from those that
/// [`BYTES_PER_EXTRA_VALUE`] adds. Cedar needs about 400 bytes for a scalar.
const BASE_VALUE_LIMIT: usize = 10_000;
const BYTES_PER_EXTRA_VALUE: usize = 512;
/// The number of values that an array or an object counts as, apart from its contents.
const CONTAINER_WEIGHT: usize = 4;

/// The range of a Cedar decimal.
static NUMBER_RANGE: LazyLock<std::ops::RangeInclusive<Number>> = LazyLock::new(|| {
    Number::parse("-922337203685477.5808")..=Number::parse("922337203685477.5807")
});

/// The amount of a value that a policy reads.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Extent {
    /// Only the presence and the type.
    #[default]
    Presence,
    /// The value, unless it is an array or an object.
    Scalar,
    Entire,
}

/// A tree of the paths that policies read in a value.
#[derive(Debug, Default)]
pub(crate) struct Selection {
    extent: Extent,
    members: BTreeMap<SmolStr, Selection>,
}

impl Selection {
    pub(crate) fn insert_path(&mut self, path: &[&str], extent: Extent) {
        let leaf = path
            .iter()
            .fold(self, |parent, name| parent.members.entry((*name).into()).or_default());
        leaf.extent = leaf.extent.max(extent);
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.extent = self.extent.max(other.extent);
        for (name, member) in &other.members {
            self.members.entry(name.clone()).or_default().merge(member);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.extent == Extent::Presence && self.members.is_empty()
    }

    pub(crate) fn is_entire(&self) -> bool {
        self.extent == Extent::Entire
    }

    /// Returns the selection for the member `name`, or `None` if no policy reads that member.
    pub(crate) fn get_member(&self, name: &str) -> Option<&Self> {
        if self.is_entire() { Some(self) } else { self.members.get(name) }
    }

    /// Iterates over the members that a policy names.
    pub(crate) fn member_names(&self) -> impl Iterator<Item = &SmolStr> {
        self.members.keys()
    }

    /// Builds the selected parts of `arguments`. A value that is only tested for presence is
    /// replaced with an empty value of its type.
    pub(crate) fn extract_values(&self, arguments: &JsonIndex<'_>) -> Result<JsonValue, Decision> {
        let value_limit = BASE_VALUE_LIMIT + arguments.byte_count() / BYTES_PER_EXTRA_VALUE;
        Extractor { value_limit, value_count: 0 }.extract_value(arguments.root(), self)
    }
}

struct Extractor {
    value_limit: usize,
    value_count: usize,
}

impl Extractor {
    fn extract_value(
        &mut self,
        value: Node<'_>,
        selection: &Selection,
    ) -> Result<JsonValue, Decision> {
        self.value_count += if value.is_scalar() { 1 } else { CONTAINER_WEIGHT };
        if self.value_count > self.value_limit {
            let denial = Decision::deny("a policy reads an argument that has too many values");
            return Err(denial.with_reason(format!(
                "the arguments that policies read exceed the limit of {BASE_VALUE_LIMIT} values, \
                 plus one for each {BYTES_PER_EXTRA_VALUE} bytes, where an array or an object \
                 counts as {CONTAINER_WEIGHT}; send fewer values in one call"
            )));
        }
        Ok(match (value.json_type(), selection.extent) {
            (JsonType::Null, _) => JsonValue::Null,
            (JsonType::Boolean, _) => JsonValue::Bool(value.as_bool() == Some(true)),
            (JsonType::Number, Extent::Presence) => JsonValue::Number("0".into()),
            (JsonType::Number, _) => {
                check_number(value.literal())?;
                JsonValue::Number(value.literal().into())
            }
            (JsonType::String, Extent::Presence) => JsonValue::String(SmolStr::default()),
            (JsonType::String, _) => JsonValue::String(value.to_str().unwrap_or_default().into()),
            (JsonType::Array, Extent::Entire) => {
                let elements = value.children().map(|child| self.extract_value(child, selection));
                JsonValue::Array(elements.collect::<Result<_, _>>()?)
            }
            (JsonType::Array, _) => JsonValue::Array(Vec::new()),
            (JsonType::Object, _) => self.extract_members(value, selection)?,
        })
    }

    fn extract_members(
        &mut self,
        object: Node<'_>,
        selection: &Selection,
    ) -> Result<JsonValue, Decision> {
        let mut members = indexmap::IndexMap::default();
        for (key, member) in object.members() {
            let name = key.to_str().unwrap_or_default();
            if let Some(selection) = selection.get_member(&name)
                && members.insert(name.into(), self.extract_value(member, selection)?).is_some()
            {
                return Err(Decision::deny("a key in the arguments is repeated"));
            }
        }
        Ok(JsonValue::Object(Box::new(members)))
    }
}

/// Rejects a number that a server could read as a different value than a policy does.
fn check_number(literal: &str) -> Result<(), Decision> {
    let number = Number::parse(literal);
    if !NUMBER_RANGE.contains(&number) {
        let denial =
            Decision::deny("a number in the arguments is beyond the range of a Cedar decimal");
        return Err(denial.with_reason(
            "a number is beyond ±922,337,203,685,477, the range that a policy can compare",
        ));
    }
    if !number.is_preserved_by_f64() {
        let denial =
            Decision::deny("a number in the arguments is more precise than a 64-bit float");
        return Err(denial.with_reason(
            "a server could round a number that a policy reads; send at most 15 significant digits",
        ));
    }
    Ok(())
}
