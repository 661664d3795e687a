//! Tracks a caller's progress through the pages of a list.
//!
//! The hook sees neither a request's cursor nor its session, only each page's servers, definitions
//! and `nextCursor`. agentgateway sends a first page's request to every server, and a later page's
//! only to those that still have a cursor. So a page is taken to continue the current list if:
//!
//! - all its servers were named by that list's first page,
//! - it repeats no name from that first page, and
//! - a traversal is still open, or the list is paged and this page names fewer servers.
//!
//! Any other page starts a new list, which makes the definitions of the old one unknown until they
//! are listed again. A caller's sessions can traverse a list concurrently, so traversals are counted.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use toolgate::manifest::Limits;
use toolgate_mcp::RpcError;
use toolgate_mcp::pagination::ListMethod;

use super::prefix::Prefixing;

/// Time without a page after which the open traversals of a list are considered abandoned.
pub(super) const TRAVERSAL_TIMEOUT: Duration = Duration::from_secs(300);

/// The properties of a page that apply to all its servers.
#[derive(Clone, Copy)]
pub(super) struct PageSummary {
    pub server_count: usize,
    pub byte_count: usize,
    pub is_empty: bool,
    pub has_next_cursor: bool,
    pub prefixing: Prefixing,
}

/// The state of one list, shared by all the servers of its first page.
#[derive(Clone)]
pub(super) struct MergedList(Arc<Mutex<MergedListState>>);

struct MergedListState {
    server_count: usize,
    is_paged: bool,
    has_last_page: bool,
    open_traversal_count: usize,
    last_page_at: Instant,
}

impl MergedListState {
    fn count_active_traversals(&self) -> usize {
        if self.last_page_at.elapsed() < TRAVERSAL_TIMEOUT { self.open_traversal_count } else { 0 }
    }
}

impl MergedList {
    /// Starts a list. The open traversals of the `previous` list will continue in the new list.
    pub(super) fn from_first_page(page: PageSummary, previous: Option<&Self>) -> Self {
        let inherited_count = previous.map_or(0, |list| list.0.lock().count_active_traversals());
        let state = MergedListState {
            server_count: page.server_count,
            is_paged: page.has_next_cursor,
            has_last_page: !page.has_next_cursor,
            open_traversal_count: if page.has_next_cursor { inherited_count + 1 } else { 0 },
            last_page_at: Instant::now(),
        };
        Self(Arc::new(Mutex::new(state)))
    }

    pub(super) fn is_same_list(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn accepts_later_page(&self, page: PageSummary) -> bool {
        let state = self.0.lock();
        state.count_active_traversals() > 0
            || (state.is_paged && page.server_count < state.server_count)
    }

    pub(super) fn record_later_page(&self, page: PageSummary) {
        let mut state = self.0.lock();
        state.last_page_at = Instant::now();
        if !page.has_next_cursor {
            state.has_last_page = true;
            state.open_traversal_count = state.open_traversal_count.saturating_sub(1);
        }
    }
}

/// One server's part of a [`MergedList`].
#[derive(Clone)]
pub(super) struct ListProgress {
    pub merged_list: MergedList,
    /// The number of this server's definitions on the first page.
    pub first_page_len: usize,
    /// The prefixing to expect on a page that names only this server, if earlier pages determine
    /// it. Outlives the list, because a client can use a cursor at any time.
    pub expected_prefixing: Option<Prefixing>,
    page_count: usize,
    byte_count: usize,
}

impl ListProgress {
    /// Returns the progress before the first page of `merged_list` is recorded.
    pub(super) fn new(
        merged_list: MergedList,
        first_page_len: usize,
        previous: Option<&Self>,
    ) -> Self {
        let expected_prefixing = previous.and_then(|progress| progress.expected_prefixing);
        Self { merged_list, first_page_len, expected_prefixing, page_count: 0, byte_count: 0 }
    }

    pub(super) fn is_complete(&self) -> bool {
        self.merged_list.0.lock().has_last_page
    }

    /// Updates `expected_prefixing` with the prefixing inferred from `page`.
    pub(super) fn record_prefixing(&mut self, page: PageSummary) {
        match page.prefixing {
            Prefixing::Prefixed if page.has_next_cursor => {
                self.expected_prefixing = Some(Prefixing::Prefixed);
            }
            // A list without a cursor has no later pages, so it only refutes `Unprefixed`.
            Prefixing::Prefixed => {
                self.expected_prefixing.take_if(|expected| *expected == Prefixing::Unprefixed);
            }
            Prefixing::Unprefixed if page.is_empty => {}
            Prefixing::Unprefixed => self.expected_prefixing = Some(Prefixing::Unprefixed),
        }
    }

    /// Counts a `page` whose definitions are to be retained, and fails if that exceeds `limits`.
    pub(super) fn count_page(
        &mut self,
        page: PageSummary,
        list_method: &ListMethod,
        limits: &Limits,
    ) -> Result<(), RpcError> {
        self.page_count += 1;
        // A definition can be a slice of its page, and then keeps the whole page in memory.
        self.byte_count += page.byte_count;
        if self.page_count > limits.pages {
            return Err(list_method.build_limit_error("pages", limits.pages));
        }
        if self.byte_count > limits.message {
            return Err(list_method.build_limit_error("message", limits.message));
        }
        Ok(())
    }
}
