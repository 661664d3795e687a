//! The conditions under which a request may use a list that was fetched earlier.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use toolgate::JsonObject;
use toolgate_mcp::RpcError;

/// A point in a profile's history. The counters order events that the clock cannot distinguish.
#[derive(Clone, Copy)]
pub(super) struct RequestTimestamp {
    pub time: Instant,
    /// The number of invalidations so far, of any kind.
    pub generation: u64,
    /// The number of completed fetches so far, of any kind.
    pub fetch_count: u64,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum FetchReason {
    /// The client requested the list, so an earlier fetch does not suffice.
    ClientList,
    /// The proxy needs the list to decide another request.
    Decision,
}

#[derive(Clone)]
pub(super) enum FetchResult {
    /// The server's result, with an empty array in place of the definitions.
    Listed(Arc<JsonObject>),
    /// The server lacks the list method, and so has no definition of this kind.
    Unsupported(RpcError),
    /// No definition of this kind can be used until a fetch succeeds.
    Failed(RpcError),
}

pub(super) struct FetchRecord {
    /// The generation when the fetch started. The result may not reflect a later invalidation.
    pub generation: u64,
    pub completed: RequestTimestamp,
    pub max_age: Duration,
    pub result: FetchResult,
}

/// The last fetch and the last invalidation of one kind.
#[derive(Default)]
pub(super) struct ListValidity {
    pub last_fetch: Option<FetchRecord>,
    pub invalidated_generation: u64,
}

impl ListValidity {
    /// Returns whether the list was invalidated after its last fetch started.
    pub(super) fn is_invalidated(&self) -> bool {
        self.last_fetch.as_ref().is_some_and(|fetch| fetch.generation < self.invalidated_generation)
    }

    /// Returns the last result, if the request that arrived at `arrival` may use it.
    ///
    /// An invalidation after `arrival` is ignored, and so is the age of a fetch that completed after
    /// `arrival`. A server that sends `list_changed` continuously therefore cannot starve a request.
    pub(super) fn find_result(
        &self,
        arrival: RequestTimestamp,
        reason: FetchReason,
    ) -> Option<&FetchResult> {
        let fetch = self.last_fetch.as_ref()?;
        let is_current = fetch.generation >= self.invalidated_generation.min(arrival.generation);
        let completed_after_arrival = fetch.completed.fetch_count > arrival.fetch_count;
        let is_reusable = reason == FetchReason::Decision
            && arrival.time.duration_since(fetch.completed.time) < fetch.max_age;
        (is_current && (completed_after_arrival || is_reusable)).then_some(&fetch.result)
    }
}

#[cfg(test)]
mod tests {
    use super::FetchReason::{ClientList, Decision};
    use super::*;

    const MAX_AGE: Duration = Duration::from_secs(30);

    /// Returns a list whose only fetch started in generation 1, and the time of its completion.
    fn create_list(invalidated_generation: u64) -> (ListValidity, RequestTimestamp) {
        let completed = RequestTimestamp { time: Instant::now(), generation: 1, fetch_count: 1 };
        let result = FetchResult::Listed(Arc::default());
        let fetch = FetchRecord { generation: 1, completed, max_age: MAX_AGE, result };
        (ListValidity { last_fetch: Some(fetch), invalidated_generation }, completed)
    }

    #[test]
    fn result_expires_at_max_age() {
        let (list, completed) = create_list(1);
        let arrive_after = |age| RequestTimestamp { time: completed.time + age, ..completed };
        assert!(list.find_result(arrive_after(MAX_AGE / 2), Decision).is_some());
        assert!(list.find_result(arrive_after(MAX_AGE), Decision).is_none());
    }

    #[test]
    fn client_list_uses_only_concurrent_fetch() {
        let (list, completed) = create_list(1);
        let during_fetch = RequestTimestamp { fetch_count: 0, ..completed };
        assert!(list.find_result(during_fetch, ClientList).is_some());
        assert!(list.find_result(completed, ClientList).is_none());
    }

    #[test]
    fn invalidation_affects_only_later_requests() {
        let (list, completed) = create_list(2);
        let before_invalidation = RequestTimestamp { fetch_count: 0, ..completed };
        let after_invalidation = RequestTimestamp { generation: 2, ..before_invalidation };
        assert!(list.find_result(before_invalidation, Decision).is_some());
        assert!(list.find_result(after_invalidation, Decision).is_none());
    }

    #[test]
    fn ignores_invalidation_of_other_kind() {
        let (list, completed) = create_list(1);
        let arrival = RequestTimestamp { generation: 2, ..completed };
        assert!(list.find_result(arrival, Decision).is_some());
    }
}
