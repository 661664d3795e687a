//! Equality of JSON values by keyed hash, which needs 8 bytes for a value of any size.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use crate::budget::{StepBudget, StepLimitExceeded};
use crate::json_index::{JsonType, Node};
use crate::number::Number;

/// The key is secret, so a server or a caller cannot construct a collision.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
const STEPS_PER_HASH: usize = 4;

/// Computes a hash that is independent of key order, escapes and number notation.
pub(super) fn compute_fingerprint(
    value: Node<'_>,
    budget: &mut StepBudget,
) -> Result<u64, StepLimitExceeded> {
    budget.consume_steps(STEPS_PER_HASH)?;
    budget.consume_text(value.literal())?;
    let json_type = value.json_type();
    let mut children_hash = 0_u64;
    match json_type {
        JsonType::Null | JsonType::Boolean => {
            return Ok(HASHER.hash_one((json_type, value.literal())));
        }
        JsonType::Number => {
            return Ok(HASHER.hash_one((json_type, Number::parse(value.literal()))));
        }
        JsonType::String => return Ok(HASHER.hash_one((json_type, value.to_str()))),
        JsonType::Array => {
            for element in value.children() {
                children_hash =
                    HASHER.hash_one((children_hash, compute_fingerprint(element, budget)?));
            }
        }
        JsonType::Object => {
            for (key, member) in value.members() {
                let pair =
                    (compute_fingerprint(key, budget)?, compute_fingerprint(member, budget)?);
                children_hash = children_hash.wrapping_add(HASHER.hash_one(pair));
            }
        }
    }
    Ok(HASHER.hash_one((json_type, children_hash)))
}

/// Returns the sorted fingerprints of the elements of `array`.
pub(super) fn collect_fingerprints(
    array: Node<'_>,
    budget: &mut StepBudget,
) -> Result<Vec<u64>, StepLimitExceeded> {
    let fingerprints = array.children().map(|element| compute_fingerprint(element, budget));
    let mut fingerprints = fingerprints.collect::<Result<Vec<_>, _>>()?;
    fingerprints.sort_unstable();
    Ok(fingerprints)
}

/// Returns whether no two elements of `array` are equal.
pub(super) fn has_unique_elements(
    array: Node<'_>,
    budget: &mut StepBudget,
) -> Result<bool, StepLimitExceeded> {
    let is_unique = |fingerprints: &mut [u64]| {
        fingerprints.sort_unstable();
        fingerprints.is_sorted_by(|left, right| left < right)
    };
    let mut fingerprints = Vec::new();
    for element in array.children() {
        fingerprints.push(compute_fingerprint(element, budget)?);
        // Stops early for many short elements, whose fingerprints would use more memory than their
        // text.
        if fingerprints.len().is_power_of_two() && !is_unique(&mut fingerprints) {
            return Ok(false);
        }
    }
    Ok(is_unique(&mut fingerprints))
}
