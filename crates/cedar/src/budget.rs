//! A deterministic limit on the work that one schema or one call can cause.
//!
//! A step is a constant amount of work, on the order of 10 ns. Steps are counted instead of time,
//! so that a decision does not depend on the system load.

use crate::json_index::JsonIndex;

const BASE_STEPS: usize = 250_000;
const STEPS_PER_VALUE: usize = 16;
const MAX_STEPS: usize = 32_000_000;
/// The number of bytes that one step can scan, hash or copy.
const BYTES_PER_STEP: usize = 8;

/// The error of a [`StepBudget`] that is exhausted.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StepLimitExceeded {
    pub limit: usize,
}

pub(crate) struct StepBudget {
    limit: usize,
    remaining: usize,
}

impl StepBudget {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, remaining: limit }
    }

    /// Creates a budget that is linear in the size of `input`.
    pub(crate) fn for_input(input: &JsonIndex<'_>) -> Self {
        let input_steps = input.value_count() * STEPS_PER_VALUE + input.byte_count();
        Self::new(MAX_STEPS.min(BASE_STEPS + input_steps))
    }

    pub(crate) fn consume_steps(&mut self, step_count: usize) -> Result<(), StepLimitExceeded> {
        let error = StepLimitExceeded { limit: self.limit };
        self.remaining = self.remaining.checked_sub(step_count).ok_or(error)?;
        Ok(())
    }

    /// Consumes the steps for one pass over `text`.
    pub(crate) fn consume_text(&mut self, text: &str) -> Result<(), StepLimitExceeded> {
        self.consume_steps(1 + text.len() / BYTES_PER_STEP)
    }
}
