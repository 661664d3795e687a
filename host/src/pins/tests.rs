//! Reconciliation and review, against an in-memory store.

use std::assert_matches;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use toolgate_core::{Capability, Finding, Kind, Limits, PinScope, Severity};

use super::*;
use crate::audit::{Log, Outcome, Phase, Record};
use crate::directories::State;
use crate::error::StoreError;
use crate::listing::Listing;
use crate::manifest::{Manifest, NewDefinitionPolicy};
use crate::store::{CachedStore, ServerPins};

const SERVER: &str = "bank";
const NO_HOLDS: [&str; 0] = [];

struct Fixture {
    pins: Pins,
    reconciler: Reconciler,
    pin_scope: PinScope,
    /// The rules of the error findings that a scan adds to every definition.
    error_rules: Vec<&'static str>,
}

impl Fixture {
    async fn new() -> Self {
        let mut manifest = Manifest::default();
        manifest.pins.settle = Duration::from_secs(3600);
        Self::from_manifest(&manifest).await
    }

    async fn from_manifest(manifest: &Manifest) -> Self {
        let pins = Pins::open(manifest, &State::in_memory()).await.unwrap();
        Self {
            reconciler: Reconciler::new(&pins, manifest),
            pins,
            pin_scope: PinScope::Whole,
            error_rules: Vec::new(),
        }
    }

    fn scan_listing(&self, listing: &Listing) -> Vec<Capability> {
        let scan_definition = |(kind, definition)| {
            let mut capability = toolgate_core::CapabilityBuilder::parse(
                &SERVER.into(),
                kind,
                definition,
                &Limits::MAX,
            );
            capability.set_pin_scope(self.pin_scope);
            for rule in &self.error_rules {
                let finding = Finding::new("probe", Severity::Error, rule, String::new());
                capability.effects_mut().findings.push(finding);
            }
            capability.build()
        };
        listing.definitions().map(scan_definition).collect()
    }

    /// Records `tools` for the connection that has `window`, and returns each hold as `name: rule`.
    async fn record_in_window(&self, window: &FirstUseWindow, tools: &[Value]) -> Vec<String> {
        self.record_listing(window, &build_listing(tools)).await
    }

    async fn record_listing(&self, window: &FirstUseWindow, listing: &Listing) -> Vec<String> {
        let capabilities = self.scan_listing(listing);
        let result = self.reconciler.record(listing, &capabilities, window).await.unwrap();
        assert!(result.is_recorded);
        format_holds(&result, &capabilities)
    }

    /// Records `tools` for a new connection.
    async fn record_tools(&self, tools: &[Value]) -> Vec<String> {
        self.record_in_window(&FirstUseWindow::default(), tools).await
    }

    async fn compute_staleness_digest(&self, tools: &[Value]) -> toolgate_core::Digest {
        let listing = build_listing(tools);
        let capabilities = self.scan_listing(&listing);
        let window = FirstUseWindow::default();
        let result = self.reconciler.compare(&listing, &capabilities, &window).await.unwrap();
        result.staleness_digest.unwrap()
    }

    /// Makes every stored pin one day old.
    async fn backdate_pins(&self) {
        let since = Some(SystemTime::now() - Duration::from_secs(86_400));
        let compute_changes = |stored: &ServerPins| {
            let mut changes = stored.begin_changes();
            changes.upserts.extend(stored.pins.iter().map(|pin| Pin { since, ..pin.clone() }));
            Ok::<_, StoreError>(((), changes))
        };
        self.pins.store.update_pins(SERVER, compute_changes).await.unwrap();
    }

    fn reconcile_offline(&self, tools: &[Value]) -> Result<Vec<String>, StoreError> {
        let listing = build_listing(tools);
        let capabilities = self.scan_listing(&listing);
        let error = StoreError::Unreachable { location: "test".into(), detail: "down".into() };
        let window = FirstUseWindow::default();
        let result = self.reconciler.reconcile_offline(&listing, &capabilities, &window, error)?;
        Ok(format_holds(&result, &capabilities))
    }
}

fn build_tool(name: &str, description: &str) -> Value {
    json!({ "name": name, "description": description, "inputSchema": { "type": "object" } })
}

fn build_listing(tools: &[Value]) -> Listing {
    Listing::new(SERVER).with(Kind::Tool, tools.to_vec())
}

fn build_prompt_listing() -> Listing {
    Listing::new(SERVER).with(Kind::Prompt, [json!({ "name": "greet" })])
}

fn format_holds(result: &ReconcileResult, capabilities: &[Capability]) -> Vec<String> {
    let format_hold =
        |hold: &Hold| format!("{}: {}", capabilities[hold.index].name(), hold.reason.rule);
    result.holds.iter().map(format_hold).collect()
}

#[tokio::test]
async fn pins_initial_catalog_and_holds_changed_and_new_definitions() {
    let fixture = Fixture::new().await;
    let initial = [build_tool("pay", "v1"), build_tool("read", "v1")];
    assert_eq!(fixture.record_tools(&initial).await, NO_HOLDS);

    let later = [build_tool("pay", "v2"), build_tool("read", "v1"), build_tool("wire", "v1")];
    assert_eq!(fixture.record_tools(&later).await, ["pay: changed", "wire: unapproved"]);

    fixture.pins.approve(SERVER, PinFilter::default()).await.unwrap();
    assert_eq!(fixture.record_tools(&later).await, NO_HOLDS);
    assert_eq!(fixture.record_tools(&initial).await, NO_HOLDS);
}

#[tokio::test]
async fn open_window_trusts_new_names_but_not_changes() {
    let fixture = Fixture::new().await;
    let window = FirstUseWindow::default();
    fixture.record_in_window(&window, &[build_tool("pay", "v1")]).await;
    let later = [build_tool("pay", "v2"), build_tool("wire", "v1")];
    assert_eq!(fixture.record_in_window(&window, &later).await, ["pay: changed"]);

    window.close();
    let after_call = [build_tool("loan", "v1")];
    assert_eq!(fixture.record_in_window(&window, &after_call).await, ["loan: unapproved"]);
}

#[tokio::test]
async fn window_closes_after_settle_duration() {
    let mut manifest = Manifest::default();
    manifest.pins.settle = Duration::ZERO;
    let fixture = Fixture::from_manifest(&manifest).await;
    let window = FirstUseWindow::default();
    fixture.record_in_window(&window, &[build_tool("pay", "v1")]).await;
    let holds = fixture.record_in_window(&window, &[build_tool("wire", "v1")]).await;
    assert_eq!(holds, ["wire: unapproved"]);
}

#[tokio::test]
async fn only_one_concurrent_connection_is_trusted_on_first_use() {
    let fixture = Fixture::new().await;
    let first = [build_tool("pay", "v1")];
    let second = [build_tool("pay", "v2")];
    let holds = tokio::join!(fixture.record_tools(&first), fixture.record_tools(&second));
    assert_eq!([holds.0, holds.1].concat(), ["pay: changed"]);
}

#[tokio::test]
async fn compare_writes_nothing() {
    let fixture = Fixture::new().await;
    let listing = build_listing(&[build_tool("pay", "v1")]);
    let capabilities = fixture.scan_listing(&listing);
    let window = FirstUseWindow::default();
    let result = fixture.reconciler.compare(&listing, &capabilities, &window).await.unwrap();
    assert!(result.holds.is_empty() && !result.is_recorded);
    assert!(fixture.pins.list_servers().await.unwrap().is_empty());
    assert!(!fixture.reconciler.is_first_use_open(&window));
}

#[tokio::test]
async fn revoked_definition_stays_held_in_open_window() {
    let fixture = Fixture::new().await;
    let window = FirstUseWindow::default();
    let tools = [build_tool("pay", "v1")];
    fixture.record_in_window(&window, &tools).await;
    fixture.pins.revoke(SERVER, PinFilter::default()).await.unwrap();
    // The first listing changes the revoked pin to a held pin, which the second listing must not
    // trust.
    for _ in 0..2 {
        assert_eq!(fixture.record_in_window(&window, &tools).await, ["pay: unapproved"]);
    }
}

#[tokio::test]
async fn review_hash_rejects_later_change() {
    let fixture = Fixture::new().await;
    fixture.record_tools(&[]).await;
    fixture.record_tools(&[build_tool("pay", "v1"), build_tool("wire", "v1")]).await;
    let hash = fixture.pins.review(SERVER).await.unwrap().hash();
    fixture.record_tools(&[build_tool("pay", "v2")]).await;
    let filter = PinFilter { hash: Some(hash), ..PinFilter::default() };
    assert_matches!(fixture.pins.approve(SERVER, filter).await, Err(ReviewError::Outdated(_)));
}

#[tokio::test]
async fn lockfile_overrides_store_approvals_and_first_use() {
    let unlocked = Fixture::new().await;
    unlocked.record_tools(&[build_tool("pay", "v1")]).await;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, unlocked.pins.render_lockfile(&[SERVER.into()]).await.unwrap()).unwrap();

    let mut manifest = Manifest::default();
    manifest.pins.lock = Some(file.path().into());
    let locked = Fixture::from_manifest(&manifest).await;
    let tools = [build_tool("pay", "v1"), build_tool("wire", "v1")];
    assert_eq!(locked.record_tools(&tools).await, ["wire: unapproved"]);

    locked.pins.approve(SERVER, PinFilter::default()).await.unwrap();
    assert_eq!(locked.record_tools(&tools).await, ["wire: unapproved"]);
    assert_eq!(locked.pins.review(SERVER).await.unwrap().unlocked[0].name, "wire");
    assert_eq!(locked.record_tools(&[build_tool("pay", "v2")]).await, ["pay: changed"]);
}

#[tokio::test]
async fn structure_pin_ignores_descriptions_only() {
    let fixture = Fixture { pin_scope: PinScope::Structure, ..Fixture::new().await };
    fixture.record_tools(&[build_tool("pay", "v1")]).await;
    assert_eq!(fixture.record_tools(&[build_tool("pay", "v2")]).await, NO_HOLDS);

    let mut with_parameter = build_tool("pay", "v1");
    with_parameter["inputSchema"]["properties"] = json!({ "description": { "type": "string" } });
    assert_eq!(fixture.record_tools(&[with_parameter]).await, ["pay: changed"]);
}

#[tokio::test]
async fn unreachable_store_applies_cached_pins_and_trusts_nothing_new() {
    let mut manifest = Manifest::default();
    manifest.pins.new = NewDefinitionPolicy::Trust;
    let fixture = Fixture::from_manifest(&manifest).await;
    let tools = [build_tool("pay", "v1"), build_tool("wire", "v1")];
    assert_matches!(fixture.reconcile_offline(&tools), Err(StoreError::Unreachable { .. }));

    fixture.record_tools(&tools[..1]).await;
    assert_eq!(fixture.reconcile_offline(&tools).unwrap(), ["wire: unapproved"]);
    assert_eq!(fixture.record_tools(&tools).await, NO_HOLDS);
}

#[tokio::test]
async fn hold_policy_does_not_trust_initial_catalog() {
    let mut manifest = Manifest::default();
    manifest.pins.new = NewDefinitionPolicy::Hold;
    let fixture = Fixture::from_manifest(&manifest).await;
    assert_eq!(fixture.record_tools(&[build_tool("pay", "v1")]).await, ["pay: unapproved"]);
}

#[tokio::test]
async fn reconstructs_listed_names_at_latest_held_version() {
    let fixture = Fixture::new().await;
    fixture.record_tools(&[build_tool("pay", "v1"), build_tool("wire", "v1")]).await;
    let listing = build_listing(&[build_tool("pay", "v1")]);
    let capabilities: Vec<_> = fixture.scan_listing(&listing).into_iter().map(Arc::new).collect();
    fixture.record_tools(&[build_tool("pay", "v2")]).await;

    let reconstruct_tools = async |listings: &[ScannedListing<'_>]| -> Vec<Value> {
        let listing = fixture.reconciler.reconstruct_listing(SERVER, listings).await.unwrap();
        listing.definitions().map(|(_, definition)| definition.to().unwrap()).collect()
    };
    let scanned = ScannedListing { listing: &listing, capabilities: &capabilities };
    assert_eq!(reconstruct_tools(&[scanned]).await, [build_tool("pay", "v2")]);
    assert_eq!(reconstruct_tools(&[]).await, [build_tool("pay", "v2"), build_tool("wire", "v1")]);
}

#[tokio::test]
async fn trusts_only_same_hash_after_plugin_failure() {
    let mut fixture = Fixture { error_rules: vec![Finding::PLUGIN_ERROR], ..Fixture::new().await };
    let window = FirstUseWindow::default();
    fixture.record_in_window(&window, &[build_tool("pay", "v1"), build_tool("read", "v1")]).await;
    fixture.record_tools(&[build_tool("late", "v1")]).await;

    fixture.error_rules.clear();
    let changed = [build_tool("pay", "v2")];
    assert_eq!(fixture.record_in_window(&window, &changed).await, ["pay: unapproved"]);
    let tools = [build_tool("pay", "v1"), build_tool("read", "v1"), build_tool("late", "v1")];
    assert_eq!(fixture.record_tools(&tools).await, ["late: unapproved"]);
}

#[tokio::test]
async fn holds_definition_that_was_denied_for_more_than_plugin_failure() {
    let error_rules = vec![Finding::PLUGIN_ERROR, "injection"];
    let mut fixture = Fixture { error_rules, ..Fixture::new().await };
    let tools = [build_tool("pay", "v1")];
    fixture.record_tools(&tools).await;
    fixture.error_rules.clear();
    assert_eq!(fixture.record_tools(&tools).await, ["pay: unapproved"]);
}

#[tokio::test]
async fn trusts_other_kind_soon_after_first_catalog() {
    let fixture = Fixture::new().await;
    fixture.record_tools(&[build_tool("pay", "v1")]).await;
    let holds = fixture.record_listing(&FirstUseWindow::default(), &build_prompt_listing()).await;
    assert_eq!(holds, NO_HOLDS);
}

#[tokio::test]
async fn holds_late_kind_unless_connection_fetches_all_kinds() {
    for (listing, expected_hold_count) in
        [(build_prompt_listing(), 1), (build_prompt_listing().expect_all_kinds(), 0)]
    {
        let fixture = Fixture::new().await;
        fixture.record_tools(&[build_tool("pay", "v1")]).await;
        fixture.backdate_pins().await;
        let holds = fixture.record_listing(&FirstUseWindow::default(), &listing).await;
        assert_eq!(holds.len(), expected_hold_count);
        assert!(!fixture.pins.get_unfetched_kinds(SERVER).contains(&Kind::Prompt));
    }
}

#[tokio::test]
async fn holds_undeclared_kind_after_first_call() {
    let fixture = Fixture::new().await;
    let window = FirstUseWindow::default();
    fixture.record_listing(&window, &build_listing(&[]).without(Kind::Prompt)).await;
    window.close();
    assert_eq!(
        fixture.record_listing(&window, &build_prompt_listing()).await,
        ["greet: unapproved"]
    );
}

#[tokio::test]
async fn staleness_digest_ignores_new_versions_of_hidden_name() {
    let fixture = Fixture::new().await;
    let build_tools = |pay, time| [build_tool("pay", pay), build_tool("time", time)];
    fixture.record_tools(&build_tools("v1", "t0")).await;
    let listed = build_tools("v1", "t1");
    fixture.record_tools(&listed).await;
    let initial_digest = fixture.compute_staleness_digest(&listed).await;

    fixture.record_tools(&build_tools("v1", "t2")).await;
    assert_eq!(fixture.compute_staleness_digest(&listed).await, initial_digest);
    fixture.record_tools(&build_tools("v2", "t3")).await;
    assert_ne!(fixture.compute_staleness_digest(&listed).await, initial_digest);
}

#[tokio::test]
async fn dropped_revocation_writes_audit_record() {
    let manifest = Manifest::default();
    let state = State::in_memory();
    let (sender, mut names) = tokio::sync::mpsc::unbounded_channel();
    let observer: crate::audit::Observer =
        Arc::new(move |record| _ = sender.send(record.name.to_string()));
    let log = Log::open(&manifest, &state, vec![observer]).unwrap();
    let store = CachedStore::open(&manifest, &state).await.unwrap();
    let pins = Pins::new(store, log, &manifest).unwrap();
    let reconciler = Reconciler::new(&pins, &manifest);
    let fixture = Fixture { pins, reconciler, ..Fixture::new().await };
    fixture.record_tools(&[build_tool("pay", "v1")]).await;

    let mut revocation = Box::pin(fixture.pins.revoke(SERVER, PinFilter::default()));
    assert!(revocation.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    drop(revocation);
    let name = tokio::time::timeout(Duration::from_secs(60), names.recv()).await;
    assert_eq!(name.unwrap().unwrap(), "pay");
}

#[tokio::test]
async fn project_server_uses_lockfile_entry_of_its_name() {
    let unlocked = Fixture::new().await;
    let tools = [build_tool("pay", "v1")];
    unlocked.record_tools(&tools).await;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, unlocked.pins.render_lockfile(&[SERVER.into()]).await.unwrap()).unwrap();

    let mut manifest = Manifest::default();
    manifest.pins.lock = Some(file.path().into());
    let locked = Fixture::from_manifest(&manifest).await;
    let listing = build_listing(&tools).with_server("/srv/shop/bank");
    assert_eq!(locked.record_listing(&FirstUseWindow::default(), &listing).await, NO_HOLDS);
}

#[tokio::test]
async fn approval_waits_for_audit_buffer_capacity() {
    let log_file = tempfile::NamedTempFile::new().unwrap();
    let mut manifest = Manifest::default();
    manifest.audit.file = Some(log_file.path().into());
    let state = State::in_memory();
    let (sender, mut reviewed_names) = tokio::sync::mpsc::unbounded_channel();
    let observer: crate::audit::Observer = Arc::new(move |record| {
        if record.phase == Phase::Review {
            _ = sender.send(record.name.to_string());
        }
    });
    let log = Log::open(&manifest, &state, vec![observer]).unwrap();
    let store = CachedStore::open(&manifest, &state).await.unwrap();
    let pins = Pins::new(store, log.clone(), &manifest).unwrap();
    let reconciler = Reconciler::new(&pins, &manifest);
    let fixture = Fixture { pins, reconciler, ..Fixture::new().await };
    fixture.record_tools(&[build_tool("pay", "v1")]).await;
    fixture.record_tools(&[build_tool("pay", "v2")]).await;
    let get_revision = || fixture.pins.store.get_cached_pins(SERVER).unwrap().revision;
    let initial_revision = get_revision();

    // The file lock blocks the writer on the first record, so the second fills the buffer.
    let lock_holder = log_file.reopen().unwrap();
    lock_holder.lock().unwrap();
    for _ in 0..2 {
        log.wait_for_capacity().await;
        let mut record = Record::new(Phase::Call, SERVER, Outcome::Deny);
        record.reason = Some("x".repeat(2 << 20));
        log.write(record, None);
    }

    let approve_pin = async { fixture.pins.approve(SERVER, PinFilter::default()).await.unwrap() };
    let unlock_after_commit = async {
        while get_revision() == initial_revision {
            tokio::task::yield_now().await;
        }
        let is_recorded = !reviewed_names.is_empty();
        drop(lock_holder);
        assert!(!is_recorded, "the review record was appended to a full buffer");
    };
    let (approved, ()) = tokio::join!(approve_pin, unlock_after_commit);
    assert_eq!(approved.len(), 1);
    assert_eq!(reviewed_names.try_recv().unwrap(), "pay");
}
