//! Calls that need a person's approval.
//!
//! # Scope grants
//!
//! A scope grant is the record of the approved call, with its binding and arguments unchanged. It
//! covers another call if that call's [`GrantScope`], with the stored arguments, yields the stored
//! binding. Any pending approval can therefore become a scope grant, and a process that does not
//! support scope grants reads one as a pending call.
//!
//! # Cancellation
//!
//! A store operation that changes an approval runs in a task of its own, which outlives a cancelled
//! caller. The task that spends a grant returns a [`RestoreGuard`], so a grant is either delivered
//! to its call or stored again. Between the two transactions the grant is absent: an identical call
//! stays pending, and [`Approvals::deny`] does not find it. If the process exits in that interval,
//! the grant is lost, and the call needs approval again.

#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::runtime::Handle;
use toolgate_core::{Caller, Capability, Digest, Json, JsonError, Kind};

use crate::audit::{DecisionSource, Log, Outcome, Phase, Record};
use crate::directories::State;
use crate::error::{LoadError, StoreError};
use crate::manifest::Manifest;
use crate::store::{Approval, CachedStore, GrantExtent, Store, run_blocking};

/// Caps each configured lifetime, so that adding it to a time cannot overflow.
const MAX_LIFETIME: Duration = Duration::from_secs(365 * 24 * 60 * 60);
const ID_HEX_DIGITS: usize = 12;
const DEFAULT_REASON: &str = "a policy requires approval";

/// The pending and granted calls of all processes that share the store.
///
/// ```
/// # async fn grant_all(approvals: &toolgate::Approvals) -> Result<(), toolgate::StoreError> {
/// for approval in approvals.list().await? {
///     // Show `approval.arguments` to the operator first.
///     approvals.grant(&approval.id).await?;
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Approvals {
    store: Arc<dyn Store>,
    log: Arc<Log>,
    lifetime: Duration,
    scope_lifetime: Option<Duration>,
    max_argument_bytes: usize,
    /// Makes ids unpredictable, so that no caller can construct a collision with another caller's
    /// id.
    id_salt: u64,
}

/// A call that the policy allows only with approval.
pub(crate) struct ApprovalRequest<'a> {
    pub caller: &'a Caller,
    pub capability: &'a Capability,
    /// The final arguments, after all before hooks.
    pub arguments: &'a Json,
    /// The tools that a meta-tool call reaches, outermost first.
    pub nested_tools: &'a [&'a Capability],
    /// The policy's reason for requiring approval.
    pub reason: Option<&'a str>,
}

/// Everything that an approval is bound to, other than the arguments.
struct GrantScope {
    caller: Digest,
    server_and_kind: Digest,
    definition: Digest,
    nested_definitions: Vec<Digest>,
}

impl GrantScope {
    fn from_request(request: &ApprovalRequest<'_>) -> Self {
        let ApprovalRequest { caller, capability, nested_tools, .. } = *request;
        Self {
            caller: caller.identity(),
            server_and_kind: Digest::from_parts([capability.server(), capability.kind().as_str()]),
            definition: capability.hash(),
            nested_definitions: nested_tools.iter().map(|tool| tool.hash()).collect(),
        }
    }

    /// Computes the binding of a call with `arguments`. The order of the parts is a stored format.
    fn compute_binding(&self, arguments: &Json) -> Result<Digest, JsonError> {
        let parts = [self.caller, self.server_and_kind, self.definition, arguments.value_hash()?];
        Ok(Digest::from_parts(parts.iter().chain(&self.nested_definitions)))
    }

    fn matches_grant(&self, grant: &Approval) -> bool {
        self.compute_binding(&grant.arguments).is_ok_and(|binding| binding == grant.binding)
    }
}

/// An error from [`Approvals::resolve`]. The call is denied.
#[derive(Debug)]
pub(crate) enum ApprovalError {
    /// The arguments exceed `limits.approval`.
    TooLarge,
    InvalidArguments(JsonError),
    Store(StoreError),
}

impl Approvals {
    /// Opens the approvals without loading any plugin. For a host's approvals, use
    /// [`Host::approvals`](crate::Host::approvals).
    ///
    /// # Errors
    ///
    /// Fails if the store or the audit settings are unusable.
    pub async fn open(manifest: &Manifest, state: &State) -> Result<Self, LoadError> {
        let store = CachedStore::open(manifest, state).await?;
        Self::new(store, Log::open(manifest, state, Vec::new())?, manifest)
    }

    pub(crate) fn new(
        store: Arc<CachedStore>,
        log: Arc<Log>,
        manifest: &Manifest,
    ) -> Result<Self, LoadError> {
        let config = &manifest.approvals;
        let allows_scope_grants = config.allow_for_scope && !config.scope_expires.is_zero();
        Ok(Self {
            store: store.backend().clone(),
            log,
            lifetime: config.expires.min(MAX_LIFETIME),
            scope_lifetime: allows_scope_grants.then(|| config.scope_expires.min(MAX_LIFETIME)),
            max_argument_bytes: manifest.limits.approval,
            id_salt: getrandom::u64().map_err(|error| LoadError::Random(error.to_string()))?,
        })
    }

    /// The lifetime of a scope grant, or `None` if the manifest forbids scope grants.
    pub fn scope_lifetime(&self) -> Option<Duration> {
        self.scope_lifetime
    }

    /// Lists the approvals that have not expired, ordered by expiry.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read.
    pub async fn list(&self) -> Result<Vec<Approval>, StoreError> {
        self.store.list_approvals().await
    }

    /// Allows the call `id` once, if it is repeated before the grant expires. Returns `None` if `id`
    /// is unknown or has expired.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be written.
    pub async fn grant(&self, id: &str) -> Result<Option<Approval>, StoreError> {
        let approvals = self.clone();
        let id = id.to_owned();
        run_detached(async move {
            let granted = approvals.store.grant_approval(&id).await?;
            Ok(granted.inspect(|approval| approvals.record_review(approval, Outcome::Allow)))
        })
        .await
    }

    /// Allows every call with the caller and the definitions of the call `id`, whatever its
    /// arguments, for [`scope_lifetime`](Self::scope_lifetime). Returns `None` if `id` is unknown or
    /// has expired, or if the manifest forbids scope grants.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be written.
    pub async fn grant_for_scope(&self, id: &str) -> Result<Option<Approval>, StoreError> {
        let Some(lifetime) = self.scope_lifetime else { return Ok(None) };
        let approvals = self.clone();
        let id = id.to_owned();
        run_detached(async move {
            let granted = approvals.store.grant_scope(&id, lifetime).await?;
            Ok(granted.inspect(|approval| approvals.record_review(approval, Outcome::Allow)))
        })
        .await
    }

    /// Removes the pending call or the grant `id`. Returns `None` if `id` is unknown or has expired.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be written.
    pub async fn deny(&self, id: &str) -> Result<Option<Approval>, StoreError> {
        let approvals = self.clone();
        let ids = vec![id.to_owned()];
        run_detached(async move {
            let removed = approvals.store.remove_approvals(ids).await?.pop();
            Ok(removed.inspect(|approval| approvals.record_review(approval, Outcome::Deny)))
        })
        .await
    }

    /// Finds an approval for `request`, or queues the request for review. The result is `granted`
    /// if the call may proceed.
    ///
    /// `confirmed` is a pending approval that a person has just accepted. It applies if it is still
    /// stored and has the binding of `request`. Otherwise a scope grant that covers the request
    /// applies, or else a one-time grant with that binding is consumed.
    ///
    /// Cancel-safe: if the future is dropped, a consumed approval is stored again.
    pub(crate) async fn resolve(
        &self,
        request: ApprovalRequest<'_>,
        confirmed: Option<&Approval>,
    ) -> Result<Approval, ApprovalError> {
        if let Some(confirmed) = confirmed
            && confirmed.binding == self.build_approval(&request)?.binding
            && let Some(granted) = self.apply_confirmation(confirmed).await?
        {
            return Ok(granted);
        }
        if let Some(grant) = self.find_scope_grant(&request).await? {
            return Ok(grant);
        }
        let pending = self.build_approval(&request)?;
        let nested_tools = pending.nested_tools.clone();
        let mut approval = self.spend_or_queue(pending.clone()).await?;
        // Bindings are unique, so a disabled scope grant for this call prevents it from being queued.
        while approval.extent == GrantExtent::Scope && !self.is_scope_grant_active(&approval) {
            self.store.remove_approvals(vec![approval.id]).await?;
            approval = self.spend_or_queue(pending.clone()).await?;
        }
        Ok(Approval { nested_tools, ..approval })
    }

    /// Repeats the review record of a stored `grant` if the log is a stream such as `/dev/stdout`,
    /// because the process that granted it wrote that record to its own stream.
    pub(crate) fn record_used_grant(&self, grant: &Approval) {
        if self.log.is_process_local() {
            self.record_review(grant, Outcome::Allow);
        }
    }

    async fn apply_confirmation(
        &self,
        confirmed: &Approval,
    ) -> Result<Option<Approval>, StoreError> {
        if confirmed.extent == GrantExtent::Scope {
            return self.grant_for_scope(&confirmed.id).await;
        }
        let Some(removed) = self.take_confirmed_approval(&confirmed.id).await? else {
            return Ok(None);
        };
        let spent = Approval { granted: true, extent: GrantExtent::Once, ..removed };
        self.record_review(&spent, Outcome::Allow);
        Ok(Some(spent))
    }

    async fn find_scope_grant(
        &self,
        request: &ApprovalRequest<'_>,
    ) -> Result<Option<Approval>, StoreError> {
        if self.scope_lifetime.is_none() {
            return Ok(None);
        }
        let ApprovalRequest { caller, capability, .. } = *request;
        let subject = caller.subject().unwrap_or_default();
        let mut grants =
            self.store.list_scope_grants(subject, capability.server(), capability.name()).await?;
        grants.retain(|grant| self.is_scope_grant_active(grant));
        if grants.is_empty() {
            return Ok(None);
        }
        let scope = GrantScope::from_request(request);
        // Each comparison parses and hashes up to `limits.approval` bytes.
        run_blocking(move || Ok(grants.into_iter().find(|grant| scope.matches_grant(grant)))).await
    }

    /// Whether this manifest honors `grant`, which a process with other settings may have stored.
    fn is_scope_grant_active(&self, grant: &Approval) -> bool {
        self.scope_lifetime
            .is_some_and(|lifetime| grant.expires + lifetime > SystemTime::now() + grant.lifetime)
    }

    async fn take_confirmed_approval(&self, id: &str) -> Result<Option<Approval>, StoreError> {
        let store = self.store.clone();
        let ids = vec![id.to_owned()];
        let guard = run_detached(async move {
            let removed = store.remove_approvals(ids).await?.pop();
            Ok(RestoreGuard { store, removed })
        });
        Ok(guard.await?.disarm())
    }

    async fn spend_or_queue(&self, pending: Approval) -> Result<Approval, StoreError> {
        let store = self.store.clone();
        let (approval, guard) = run_detached(async move {
            let approval = store.spend_or_queue_approval(pending).await?;
            let removed = approval.is_one_time_grant().then(|| approval.clone());
            Ok((approval, RestoreGuard { store, removed }))
        })
        .await?;
        guard.disarm();
        Ok(approval)
    }

    fn build_approval(&self, request: &ApprovalRequest<'_>) -> Result<Approval, ApprovalError> {
        let ApprovalRequest { caller, capability, arguments, nested_tools, reason } = *request;
        if arguments.text().len() > self.max_argument_bytes {
            return Err(ApprovalError::TooLarge);
        }
        let binding = GrantScope::from_request(request)
            .compute_binding(arguments)
            .map_err(ApprovalError::InvalidArguments)?;
        // Including the time gives a later request for the same call a different id.
        let now = SystemTime::now();
        let id = Digest::from_content(format!("{binding} {now:?} {}", self.id_salt));
        Ok(Approval {
            id: id.to_hex_prefix(ID_HEX_DIGITS),
            server: capability.server().into(),
            kind: capability.kind(),
            name: capability.name().into(),
            subject: caller.subject().unwrap_or_default().into(),
            arguments: arguments.clone(),
            reason: reason.unwrap_or(DEFAULT_REASON).into(),
            granted: false,
            extent: GrantExtent::Once,
            nested_tools: nested_tools.iter().map(|tool| tool.name().into()).collect(),
            expires: now + self.lifetime,
            lifetime: self.lifetime,
            binding,
        })
    }

    fn record_review(&self, approval: &Approval, verdict: Outcome) {
        // A resource's URI is the argument of its read, and the log contains no arguments.
        let name = if approval.kind == Kind::Resource { "" } else { &approval.name };
        let mut record =
            Record::new(Phase::Review, &approval.server, verdict).with_name(approval.kind, name);
        record.by = Some(DecisionSource::Person);
        record.approval = Some(approval.id.as_str().into());
        if approval.extent == GrantExtent::Scope {
            record.reason = Some("scope grant".into());
        }
        self.log.write(record, None);
    }
}

impl fmt::Debug for Approvals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Approvals").field("lifetime", &self.lifetime).finish_non_exhaustive()
    }
}

impl From<StoreError> for ApprovalError {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

/// Runs `operation` in a task that completes even if this future is dropped. The task's output is
/// then dropped too.
async fn run_detached<T: Send + 'static>(
    operation: impl Future<Output = Result<T, StoreError>> + Send + 'static,
) -> Result<T, StoreError> {
    tokio::spawn(operation).await.unwrap_or(Err(StoreError::Interrupted))
}

/// Stores a `removed` approval again when it is dropped without being disarmed.
struct RestoreGuard {
    store: Arc<dyn Store>,
    removed: Option<Approval>,
}

impl RestoreGuard {
    fn disarm(mut self) -> Option<Approval> {
        self.removed.take()
    }
}

impl Drop for RestoreGuard {
    fn drop(&mut self) {
        let Some(approval) = self.removed.take() else { return };
        let id = approval.id.clone();
        let Ok(runtime) = Handle::try_current() else {
            tracing::error!("cannot restore approval {id} of a cancelled call outside a runtime");
            return;
        };
        let store = self.store.clone();
        runtime.spawn(async move {
            if let Err(error) = store.restore_approval(approval).await {
                tracing::error!("cannot restore approval {id} of a cancelled call: {error}");
            }
        });
    }
}
