//! The permits of calls that await their results.
//!
//! The gateway sends a result without its request, so a ticket identifies the permit. An error
//! response never reaches the hook, so permits are also evicted by age and by total size.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use toolgate::Permit;

/// The ticket of every call that has no after hook, and so needs no stored permit.
pub(super) const UNHOOKED_TICKET: &str = "unhooked";
const MAX_TOTAL_BYTES: usize = 256 << 20;
const MAX_AGE: Duration = Duration::from_secs(60 * 60);
/// The estimated size of a permit without its arguments.
const PERMIT_OVERHEAD_BYTES: usize = 4096;

pub(super) struct PendingCalls(Mutex<PendingCallsInner>);

struct PendingCallsInner {
    /// Keyed by ticket number, so the first entry is the oldest.
    calls: BTreeMap<u128, PendingCall>,
    /// Starts at a random value, so that another process's tickets match nothing here.
    last_ticket_number: u128,
    total_bytes: usize,
}

struct PendingCall {
    permit: Permit,
    issued_at: Instant,
}

impl PendingCall {
    fn estimate_size(&self) -> usize {
        PERMIT_OVERHEAD_BYTES + self.permit.arguments().text().len()
    }
}

impl Default for PendingCalls {
    fn default() -> Self {
        let last_ticket_number = u128::from(RandomState::new().hash_one(())) << 64;
        let inner =
            PendingCallsInner { calls: BTreeMap::new(), last_ticket_number, total_bytes: 0 };
        Self(Mutex::new(inner))
    }
}

impl PendingCalls {
    pub(super) fn issue_ticket(&self, permit: Permit) -> String {
        if !permit.has_after_hooks() {
            return UNHOOKED_TICKET.into();
        }
        let inner = &mut *self.0.lock();
        while let Some(oldest) = inner.calls.first_entry()
            && (inner.total_bytes > MAX_TOTAL_BYTES || oldest.get().issued_at.elapsed() > MAX_AGE)
        {
            inner.total_bytes -= oldest.remove().estimate_size();
        }
        let call = PendingCall { permit, issued_at: Instant::now() };
        inner.total_bytes += call.estimate_size();
        inner.last_ticket_number += 1;
        inner.calls.insert(inner.last_ticket_number, call);
        format!("{:x}", inner.last_ticket_number)
    }

    /// Removes and returns the permit for `ticket`, so each ticket is valid once.
    pub(super) fn redeem_ticket(&self, ticket: &str) -> Option<Permit> {
        let ticket_number = u128::from_str_radix(ticket, 16).ok()?;
        let mut inner = self.0.lock();
        let call = inner.calls.remove(&ticket_number)?;
        inner.total_bytes -= call.estimate_size();
        Some(call.permit)
    }
}
