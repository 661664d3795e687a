//! Building audit records from decisions.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use quick_cache::sync::Cache;
use smol_str::SmolStr;
use toolgate_core::{Call, Caller, Capability, Digest, Finding, HookEffects, Kind, Mode, Verdict};
use toolgate_sandbox::Hook;

use super::call::EnforcedResult;
use super::commit::CommittedCall;
use super::resolve::Resolver;
use super::{Catalog, FilteredList, Permit};
use crate::audit::{DecisionSource, Log, Outcome, Phase, Record, RecordedFinding};
use crate::denial::{DenialReason, Refusal, find_monitored_finding};
use crate::targets::Targets;

const VERDICT_CACHE_CAPACITY: usize = 200_000;

/// Writes the audit records of one host. It is given the enforced result of each decision, and
/// moves that to `would` if the host is in monitor mode.
pub(super) struct Recorder {
    audit_log: Arc<Log>,
    config_digest: Digest,
    mode: Mode,
    /// The last recorded verdict of each definition, keyed by its server, kind and hash.
    recorded_verdicts: Cache<(SmolStr, Kind, Digest), Verdict>,
}

impl Recorder {
    pub(super) fn new(audit_log: Arc<Log>, config_digest: Digest, mode: Mode) -> Self {
        Self {
            audit_log,
            config_digest,
            mode,
            recorded_verdicts: Cache::new(VERDICT_CACHE_CAPACITY),
        }
    }

    pub(super) fn audit_log(&self) -> &Arc<Log> {
        &self.audit_log
    }

    pub(super) fn record_rejection(&self, server: &str, caller: Option<&Caller>, reason: &str) {
        let mut record = Record::new(Phase::Call, server, Outcome::Deny);
        record.by = Some(DecisionSource::Host);
        record.reason = Some(reason.into());
        self.write_record(record, caller, Duration::ZERO);
    }

    /// Records each verdict that is new or changed, with an equal share of the elapsed time.
    pub(super) async fn record_catalog(&self, capabilities: &[Capability], started_at: Instant) {
        if !self.audit_log.is_enabled() {
            return;
        }
        let duration =
            started_at.elapsed().checked_div(capabilities.len() as u32).unwrap_or_default();
        for capability in capabilities {
            let key = (capability.server().into(), capability.kind(), capability.hash());
            let verdict = capability.verdict();
            if self.recorded_verdicts.get(&key) == Some(verdict) {
                continue;
            }
            self.audit_log.wait_for_capacity().await;
            self.recorded_verdicts.insert(key, verdict);
            let mut record = Record::new(Phase::Register, capability.server(), verdict.into())
                .with_capability(capability);
            if let Some(reason) = DenialReason::from_capability(capability) {
                set_denial(&mut record, &reason);
            } else if let Some(finding) = find_monitored_finding(capability.findings()) {
                set_monitored_denial(&mut record, &DenialReason::Scan(finding));
            }
            self.write_record(record, None, duration);
        }
    }

    /// Records the count of visible capabilities, and one group of names for each policy decision
    /// that hides the others. A capability that scanning hides already has its own record.
    pub(super) fn record_list(
        &self,
        resolver: Resolver<'_, '_>,
        kind: Kind,
        list: Result<&FilteredList<'_>, &DenialReason>,
        started_at: Instant,
    ) {
        if !self.audit_log.is_enabled() || kind == Kind::Instructions {
            return;
        }
        let duration = started_at.elapsed();
        let mut summary = Record::new(Phase::List, resolver.catalog.server(), Outcome::Allow);
        summary.kind = Some(kind);
        let mut groups = Vec::new();
        match list {
            Ok(list) => {
                let denied = Record { verdict: Outcome::Deny, ..summary.clone() };
                groups.extend(group_by_decision(&list.hidden, &denied, set_denial));
                groups.extend(group_by_decision(&list.monitored, &summary, set_monitored_denial));
                let monitored_count = match self.mode {
                    Mode::Enforce => 0,
                    Mode::Monitor => groups
                        .iter()
                        .filter(|group| group.verdict == Outcome::Deny)
                        .map(|group| group.names.len())
                        .sum(),
                };
                summary.count = Some((list.visible.len() + monitored_count) as u64);
            }
            Err(reason) => {
                summary.verdict = Outcome::Deny;
                set_denial(&mut summary, reason);
            }
        }
        for record in [summary].into_iter().chain(groups) {
            self.write_record(record, Some(resolver.caller), duration);
        }
    }

    pub(super) fn record_lookup(
        &self,
        resolver: Resolver<'_, '_>,
        kind: Kind,
        name: &str,
        result: Result<&Capability, &DenialReason>,
        started_at: Instant,
    ) {
        let record = match result {
            Ok(capability) => Record::new(Phase::Lookup, capability.server(), Outcome::Allow)
                .with_capability(capability),
            Err(reason) => {
                create_denial_record(Phase::Lookup, resolver.catalog, kind, name, reason)
            }
        };
        self.write_record(record, Some(resolver.caller), started_at.elapsed());
    }

    /// Records the decision on `tool`, a definition from outside a list. `denial` is `None` if the
    /// caller may see it.
    pub(super) fn record_found_tool(
        &self,
        caller: &Caller,
        tool: &Capability,
        denial: Option<&DenialReason>,
        started_at: Instant,
    ) {
        let verdict = denial.map_or(tool.verdict().into(), Outcome::from);
        let mut record = Record::new(Phase::Lookup, tool.server(), verdict).with_capability(tool);
        if let Some(reason) = denial {
            set_denial(&mut record, reason);
        }
        self.write_record(record, Some(caller), started_at.elapsed());
    }

    pub(super) fn record_call(
        &self,
        resolver: Resolver<'_, '_>,
        call: &Call,
        result: &EnforcedResult,
        started_at: Instant,
    ) {
        let (mut record, targets) = match result {
            Ok(committed) => {
                (create_allowed_record(call, committed), Some(&committed.evaluation.targets))
            }
            Err(denied) => {
                let reason = denied.refusal.reason();
                let mut record = create_denial_record(
                    Phase::Call,
                    resolver.catalog,
                    call.kind(),
                    call.name(),
                    reason,
                );
                if let Refusal::NeedsApproval(approval, _) = &denied.refusal {
                    record.approval = Some(approval.id.as_str().into());
                }
                set_findings(&mut record, denied.findings.iter().chain(get_hook_finding(reason)));
                record.edited_by = Cow::Borrowed(&denied.edited_by);
                (record, denied.targets.as_ref())
            }
        };
        record.trace = call.trace_id().map(Into::into);
        self.write_for_targets(record, targets, resolver.caller, started_at.elapsed());
    }

    pub(super) fn record_reply(
        &self,
        permit: &Permit,
        effects: Result<&HookEffects, &DenialReason>,
        started_at: Instant,
    ) {
        let capability = permit.capability();
        let mut record = Record::new(Phase::Reply, capability.server(), Outcome::Allow)
            .with_capability(capability);
        set_hook_result(&mut record, effects);
        record.trace = permit.trace_id().map(Into::into);
        self.write_for_targets(
            record,
            Some(permit.targets()),
            permit.caller(),
            started_at.elapsed(),
        );
    }

    /// Records the hooks' result on a server's request or notification. The phase is `reply`,
    /// because readers of format version 1 reject an unknown phase.
    pub(super) fn record_server_message(
        &self,
        server: &str,
        caller: &Caller,
        method: &str,
        effects: Result<&HookEffects, &DenialReason>,
        started_at: Instant,
    ) {
        let mut record = Record::new(Phase::Reply, server, Outcome::Allow).with_method(method);
        set_hook_result(&mut record, effects);
        self.write_record(record, Some(caller), started_at.elapsed());
    }

    /// Writes `record`, and a copy for each other target that the server lists. The name of an
    /// unlisted target is an argument, which must not be logged.
    fn write_for_targets<'a>(
        &self,
        record: Record<'a>,
        targets: Option<&'a Targets>,
        caller: &'a Caller,
        duration: Duration,
    ) {
        let copies: Vec<_> = targets
            .map_or_default(Targets::other_targets)
            .iter()
            .filter(|target| target.capability.is_listed())
            .map(|target| record.clone().with_capability(&target.capability))
            .collect();
        self.write_record(record, Some(caller), duration);
        for copy in copies {
            self.write_record(copy, Some(caller), duration);
        }
    }

    fn write_record<'a>(
        &self,
        mut record: Record<'a>,
        caller: Option<&'a Caller>,
        duration: Duration,
    ) {
        if self.mode == Mode::Monitor && record.verdict != Outcome::Allow {
            record.would = record.would.max(Some(record.verdict));
            record.verdict = Outcome::Allow;
        }
        record.config = Some(self.config_digest);
        record.micros = duration.as_micros() as u64;
        self.audit_log.write(record, caller);
    }
}

fn create_allowed_record<'a>(call: &Call, committed: &'a CommittedCall) -> Record<'a> {
    let CommittedCall { evaluation, approval } = committed;
    let primary = evaluation.targets.primary();
    let mut record = Record::new(Phase::Call, primary.capability.server(), Outcome::Allow)
        .with_capability(&primary.capability);
    if primary.arguments == *call.arguments() {
        record.policies = evaluation.admission.decision.policies().into();
        record.by = (!record.policies.is_empty()).then_some(DecisionSource::Policy);
    } else {
        record.verdict = Outcome::Modify;
        record.by = Some(DecisionSource::Plugin);
    }
    set_findings(&mut record, &evaluation.findings);
    record.edited_by = Cow::Borrowed(&evaluation.edited_by);
    if let Some(approval) = approval {
        record.approval = Some(approval.id.as_str().into());
        record.by = Some(DecisionSource::Person);
    }
    if let Some(reason) = evaluation.find_monitored_denial() {
        set_monitored_denial(&mut record, &reason);
    }
    record
}

fn create_denial_record<'a>(
    phase: Phase,
    catalog: &'a Catalog,
    kind: Kind,
    name: &'a str,
    reason: &DenialReason,
) -> Record<'a> {
    let mut record = Record::new(phase, catalog.server(), reason.into());
    set_denial(&mut record, reason);
    match catalog.get(kind, name) {
        Some(capability) => record.with_capability(capability),
        None if matches!(kind, Kind::Tool | Kind::Prompt) => record.with_name(kind, name),
        None => record.with_name(kind, ""),
    }
}

/// Creates one copy of `template` for each distinct policy decision in `entries`, with the names
/// of the capabilities that got that decision.
fn group_by_decision<'a>(
    entries: &'a [(&'a Capability, DenialReason)],
    template: &Record<'a>,
    set_reason: fn(&mut Record<'_>, &DenialReason),
) -> Vec<Record<'a>> {
    let mut groups = BTreeMap::new();
    for (capability, reason) in entries {
        let DenialReason::Policy(decision) = reason else { continue };
        let group =
            groups.entry((decision.log_reason(), decision.policies())).or_insert_with(|| {
                let mut record = template.clone();
                set_reason(&mut record, reason);
                record
            });
        group.names.push(capability.name().into());
    }
    groups.into_values().collect()
}

/// Copies the loggable parts of `reason`. A finding's message can quote a call, so only its id is
/// recorded.
fn set_denial(record: &mut Record<'_>, reason: &DenialReason) {
    record.by = Some(reason.decision_source());
    record.rule = reason.finding().map(|finding| finding.id());
    if let DenialReason::Policy(decision) = reason {
        record.policies = decision.policies().to_vec().into();
        record.reason = Some(decision.log_reason().into());
    } else {
        record.policies = Cow::default();
        record.reason = record.rule.is_none().then(|| reason.to_string());
    }
}

/// Copies the result of the hooks that ran on a reply or on a server's message.
fn set_hook_result<'a>(record: &mut Record<'a>, effects: Result<&'a HookEffects, &DenialReason>) {
    match effects {
        Ok(effects) => {
            record.by = Some(DecisionSource::Plugin);
            if effects.edited.is_some() {
                record.verdict = Outcome::Modify;
            }
            if let Some(finding) = find_monitored_finding(&effects.findings) {
                set_monitored_denial(record, &DenialReason::Hook(Hook::After, finding));
            }
            set_findings(record, &effects.findings);
            record.edited_by = effects.edited_by.as_slice().into();
        }
        Err(reason) => {
            record.verdict = Outcome::Deny;
            set_denial(record, reason);
            set_findings(record, get_hook_finding(reason));
        }
    }
}

fn set_findings<'a>(record: &mut Record<'_>, findings: impl IntoIterator<Item = &'a Finding>) {
    record.findings = findings.into_iter().map(RecordedFinding::from).collect();
    record.findings.sort_unstable();
    record.findings.dedup();
}

fn get_hook_finding(reason: &DenialReason) -> Option<&Finding> {
    match reason {
        DenialReason::Hook(_, finding) => Some(finding),
        _ => None,
    }
}

fn set_monitored_denial(record: &mut Record<'_>, reason: &DenialReason) {
    set_denial(record, reason);
    record.would = Some(reason.into());
}
