//! The tasks that a session has started, and the after hooks that their outcomes must pass.
//!
//! A permit holds the call's arguments, so a task keeps its permit only while an after hook still
//! needs it: until its final outcome passes the hooks, it is cancelled, or its TTL elapses.
//!
//! A client may read an outcome again after that. The table keeps the outcome's digest and the
//! hooks' edit, repeats that edit for an equal outcome, and denies any other outcome.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use toolgate::{Digest, Json, JsonObject, Permit, Reply};
use toolgate_mcp::RpcError;

use crate::enforce::{require_string, result};

/// At this task count, starting a task evicts the oldest task.
const MAX_TASKS: usize = 10_000;
/// Hashing by value builds a tree, which can take many times the size of the text.
const MAX_VALUE_HASH_BYTES: usize = 256 << 10;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct TaskTable {
    tasks: Mutex<IndexMap<String, Task>>,
    /// Wakes the sweep, which does not run while no task can expire.
    expiry_scheduled: Notify,
}

impl TaskTable {
    /// Adds the task that `reply` starts, if it starts one.
    pub(super) fn track_task(&self, reply: &Reply, permit: Permit) {
        let Ok(result) = reply.body().members(&[]) else { return };
        // The handshake protocol nests the state under `task`.
        let nested = result.get_non_null("task").and_then(|state| state.members(&[]).ok());
        let state = nested.unwrap_or(result);
        let Some(task_id) = state.get("taskId").and_then(Json::to) else { return };

        let hooks = if permit.has_after_hooks() {
            AfterHooks::Pending(Arc::new(permit))
        } else {
            AfterHooks::NotRequired
        };
        let mut task = Task { hooks, expires_at: None, has_failed: false };
        task.record_state(&state);
        let can_expire = task.expires_at.is_some();
        let mut tasks = self.tasks.lock();
        if tasks.len() == MAX_TASKS {
            tasks.shift_remove_index(0);
        }
        tasks.insert(task_id, task);
        if can_expire {
            self.expiry_scheduled.notify_one();
        }
    }

    pub(super) fn contains(&self, task_id: &str) -> bool {
        self.tasks.lock().contains_key(task_id)
    }

    /// Returns the task that the `taskId` of `object` names, if this session started it.
    pub(super) fn get_task(&self, object: &JsonObject) -> Result<TaskHandle<'_>, RpcError> {
        let task_id = require_string(object, "taskId")?;
        let Some(hooks) = self.tasks.lock().get(&task_id).map(|task| task.hooks.clone()) else {
            return Err(RpcError::invalid_params(
                "unknown task; `taskId` must name a task that this session started",
            ));
        };
        Ok(TaskHandle { table: self, task_id, hooks })
    }

    /// Releases the arguments and edits of each task whose TTL elapses. Never returns.
    pub(super) async fn sweep_expired_tasks(&self) {
        loop {
            self.expiry_scheduled.notified().await;
            while self.tasks.lock().values().any(|task| task.expires_at.is_some()) {
                sleep(SWEEP_INTERVAL).await;
                let now = Instant::now();
                for task in self.tasks.lock().values_mut() {
                    task.release_if_expired(now);
                }
            }
        }
    }

    fn update_task(&self, task_id: &str, update: impl FnOnce(&mut Task)) {
        if let Some(task) = self.tasks.lock().get_mut(task_id) {
            update(task);
            if task.expires_at.is_some() {
                self.expiry_scheduled.notify_one();
            }
        }
    }
}

/// One request's access to a task. Keeps the permit alive if the task expires during the request.
pub(super) struct TaskHandle<'a> {
    table: &'a TaskTable,
    task_id: String,
    hooks: AfterHooks,
}

impl TaskHandle<'_> {
    /// Passes the `reply` to `tasks/result` through the task's after hooks.
    pub(super) async fn filter_result(&self, reply: Reply) -> Result<Reply, RpcError> {
        let filtered = self.hooks.filter_outcome(reply.clone()).await?;
        if let AfterHooks::Pending(_) = self.hooks {
            let record = OutcomeRecord::new(&reply, &filtered);
            self.table.update_task(&self.task_id, |task| {
                // Unless the task failed, an error can be a transport error, and the client may
                // retry.
                if task.has_failed || matches!(reply, Reply::Success(_)) {
                    task.release_permit(vec![record]);
                }
            });
        }
        Ok(filtered)
    }

    /// Passes any outcome in `state` through the task's after hooks.
    pub(super) async fn filter_state(&self, mut state: JsonObject) -> Result<JsonObject, RpcError> {
        let mut records = Vec::new();
        for outcome in result::get_task_outcomes(&state) {
            let filtered = self.hooks.filter_outcome(outcome.clone()).await?;
            if let AfterHooks::Pending(_) = self.hooks {
                records.push(OutcomeRecord::new(&outcome, &filtered));
            }
            result::set_task_outcome(&mut state, filtered);
        }
        let is_finished = match TaskStatus::from_state(&state) {
            TaskStatus::Active => false,
            TaskStatus::Completed | TaskStatus::Failed => !records.is_empty(),
            TaskStatus::Cancelled => true,
        };
        self.table.update_task(&self.task_id, |task| {
            task.record_state(&state);
            if is_finished {
                task.release_permit(records);
            }
        });
        Ok(state)
    }
}

struct Task {
    hooks: AfterHooks,
    /// `None` if the task has no TTL, or `hooks` holds nothing to release.
    expires_at: Option<Instant>,
    has_failed: bool,
}

impl Task {
    fn record_state(&mut self, state: &JsonObject) {
        self.has_failed |= TaskStatus::from_state(state) == TaskStatus::Failed;
        if let AfterHooks::Pending(_) = self.hooks
            && let Some(ttl) = state.get("ttl").or_else(|| state.get("ttlMs"))
        {
            // A TTL is measured from the task's creation, so the server's copy expires no later.
            let ttl = ttl.to().map(Duration::from_millis);
            self.expires_at = ttl.and_then(|ttl| Instant::now().checked_add(ttl));
        }
    }

    /// Replaces the permit with the `records` of the outcomes that have passed its hooks.
    fn release_permit(&mut self, records: Vec<OutcomeRecord>) {
        let AfterHooks::Pending(permit) = &self.hooks else { return };
        if records.iter().all(|record| record.edited.is_none()) {
            self.expires_at = None;
        }
        // Monitor mode neither edits nor denies an outcome.
        self.hooks = if permit.host().is_monitoring() {
            AfterHooks::NotRequired
        } else {
            AfterHooks::Released(records.into())
        };
    }

    fn release_if_expired(&mut self, now: Instant) {
        if self.expires_at.take_if(|expires_at| *expires_at <= now).is_none() {
            return;
        }
        match &mut self.hooks {
            AfterHooks::NotRequired => {}
            AfterHooks::Pending(_) => self.release_permit(Vec::new()),
            AfterHooks::Released(records) => *records = Arc::default(),
        }
    }
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum TaskStatus {
    Active,
    Completed,
    Failed,
    Cancelled,
}

impl TaskStatus {
    fn from_state(state: &JsonObject) -> Self {
        match state.get("status").and_then(Json::to::<String>).as_deref() {
            Some("completed") => Self::Completed,
            Some("failed") => Self::Failed,
            Some("cancelled") => Self::Cancelled,
            _ => Self::Active,
        }
    }
}

#[derive(Clone)]
enum AfterHooks {
    NotRequired,
    Pending(Arc<Permit>),
    /// The permit is released, so only the recorded outcomes can be forwarded.
    Released(Arc<[OutcomeRecord]>),
}

impl AfterHooks {
    async fn filter_outcome(&self, outcome: Reply) -> Result<Reply, RpcError> {
        match self {
            Self::NotRequired => Ok(outcome),
            Self::Pending(permit) => result::run_after_hooks(permit, outcome).await,
            Self::Released(records) => {
                let digest = hash_outcome(&outcome);
                match records.iter().find(|record| record.digest == digest) {
                    Some(record) => Ok(record.edited.clone().unwrap_or(outcome)),
                    None => Err(RpcError::denied(
                        "cannot run the after hooks on a new outcome of a task that has finished, \
                         expired or been cancelled; repeat the call",
                    )),
                }
            }
        }
    }
}

/// The effect of the after hooks on one outcome that they allowed.
struct OutcomeRecord {
    digest: Digest,
    /// `None` if the hooks left the outcome unchanged.
    edited: Option<Reply>,
}

impl OutcomeRecord {
    fn new(original: &Reply, filtered: &Reply) -> Self {
        Self {
            digest: hash_outcome(original),
            edited: (filtered != original).then(|| filtered.clone()),
        }
    }
}

/// Hashes `outcome` by value, since a server may serialize it differently for each read. An outcome
/// over [`MAX_VALUE_HASH_BYTES`] is hashed as text.
fn hash_outcome(outcome: &Reply) -> Digest {
    let member = match outcome {
        Reply::Success(_) => "result",
        Reply::Failure(_) => "error",
    };
    let body = outcome.body();
    let is_small = body.text().len() <= MAX_VALUE_HASH_BYTES;
    let value_digest = if is_small { body.value_hash().ok() } else { None };
    let body_digest = value_digest.unwrap_or_else(|| Digest::from_content(body.text()));
    Digest::from_parts([Digest::from_content(member), body_digest])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_small_outcome_by_value_and_large_outcome_as_text() {
        let hash_text = |text: &str| hash_outcome(&Reply::Success(text.parse().unwrap()));
        assert_eq!(hash_text("[0,0]"), hash_text("[0, 0]"));

        let large = format!("[{}0]", "0,".repeat(MAX_VALUE_HASH_BYTES));
        assert_ne!(hash_text(&large), hash_text(&large.replacen(',', ", ", 1)));
    }
}
