//! The contract of [`Store`], tested against SQLite in process.

use std::assert_matches;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::json;
use toolgate_core::{Digest, Json, Kind, Limits};

use super::backend::SwapOutcome;
use super::statements::MAX_PENDING_PER_CALLER;
use super::transfer::move_contents;
use super::{Approval, GrantExtent, Pin, PinChangeSet, PinState, Store, open_backend};
use crate::directories::State;
use crate::error::StoreError;

const LIFETIME: Duration = Duration::from_secs(600);

pub(super) fn build_pin(name: &str, description: &str) -> Pin {
    let definition = json!({ "name": name, "description": description }).into();
    let tool = toolgate_core::CapabilityBuilder::parse(
        &"bank".into(),
        Kind::Tool,
        &definition,
        &Limits::MAX,
    );
    Pin::from_capability(&tool, PinState::Approved)
}

pub(super) fn build_changes(upserts: impl Into<Vec<Pin>>) -> PinChangeSet {
    PinChangeSet {
        initialized_kinds: [Kind::Tool].into(),
        upserts: upserts.into(),
        ..PinChangeSet::default()
    }
}

fn build_approval(id: &str, binding: &str) -> Approval {
    Approval {
        id: id.into(),
        server: "bank".into(),
        kind: Kind::Tool,
        name: "pay".into(),
        subject: "teller".into(),
        arguments: Json::from(json!({ "amount": 5 })),
        reason: "large payment".into(),
        granted: false,
        extent: GrantExtent::Once,
        nested_tools: Vec::new(),
        expires: SystemTime::now() + LIFETIME,
        lifetime: LIFETIME,
        binding: Digest::from_content(binding),
    }
}

async fn open_store() -> Arc<dyn Store> {
    open_backend(&State::in_memory(), None).await.unwrap()
}

async fn swap_pins(store: &dyn Store, revision: i64, changes: PinChangeSet) -> SwapOutcome {
    store.compare_and_swap_pins("bank", revision, Arc::new(changes)).await.unwrap()
}

async fn read_hashes(store: &dyn Store) -> Vec<Digest> {
    let stored = store.read_pins_if_changed("bank", None).await.unwrap().unwrap();
    stored.pins.iter().map(|pin| pin.hash).collect()
}

async fn list_ids(store: &dyn Store) -> Vec<String> {
    store.list_approvals().await.unwrap().into_iter().map(|approval| approval.id).collect()
}

#[tokio::test]
async fn reads_pins_only_if_revision_differs() {
    let store = open_store().await;
    assert!(store.read_pins_if_changed("bank", Some(0)).await.unwrap().is_none());
    swap_pins(&*store, 0, build_changes([build_pin("p\0y", "v1")])).await;

    let stored = store.read_pins_if_changed("bank", Some(0)).await.unwrap().unwrap();
    assert_eq!(stored.revision, 1);
    assert_eq!(stored.initialized_kinds, [Kind::Tool].into());
    assert_eq!(stored.pins.find_versions(Kind::Tool, "p\0y").len(), 1);
    assert!(store.read_pins_if_changed("bank", Some(1)).await.unwrap().is_none());
    assert_eq!(store.read_revisions().await.unwrap(), [("bank".into(), 1)].into());
}

#[tokio::test]
async fn swap_with_stale_revision_writes_nothing() {
    let store = open_store().await;
    let first = build_pin("pay", "v1");
    assert_eq!(swap_pins(&*store, 0, build_changes([first.clone()])).await, SwapOutcome::Applied);
    let second = build_changes([build_pin("pay", "v2")]);
    assert_eq!(swap_pins(&*store, 0, second).await, SwapOutcome::Conflict);
    assert_eq!(read_hashes(&*store).await, [first.hash]);
}

#[tokio::test]
async fn upsert_becomes_latest_version_and_removal_deletes() {
    let store = open_store().await;
    let [first, second, third] = ["v1", "v2", "v3"].map(|version| build_pin("pay", version));
    swap_pins(&*store, 0, build_changes([first.clone()])).await;
    swap_pins(&*store, 1, build_changes([second.clone(), third.clone()])).await;
    let changes = PinChangeSet { removals: vec![third], ..build_changes([first.clone()]) };
    swap_pins(&*store, 2, changes).await;
    assert_eq!(read_hashes(&*store).await, [second.hash, first.hash]);
}

#[tokio::test]
async fn definition_that_does_not_match_hash_is_corruption() {
    let store = open_store().await;
    let pin = Pin { hash: Digest::from_content("other"), ..build_pin("pay", "v1") };
    swap_pins(&*store, 0, build_changes([pin])).await;
    assert_matches!(
        store.read_pins_if_changed("bank", None).await,
        Err(StoreError::Corrupt { .. })
    );
}

#[tokio::test]
async fn grant_is_spent_once() {
    let store = open_store().await;
    let request = async |id| store.spend_or_queue_approval(build_approval(id, "call")).await;
    request("first").await.unwrap();
    assert_eq!(request("second").await.unwrap().id, "first");
    assert!(store.grant_approval("first").await.unwrap().unwrap().granted);
    assert!(request("third").await.unwrap().granted);
    assert!(!request("fourth").await.unwrap().granted);
    assert_eq!(list_ids(&*store).await, ["fourth"]);
}

#[tokio::test]
async fn scope_grant_is_not_spent_and_survives_transfer() {
    let source = open_store().await;
    source.spend_or_queue_approval(build_approval("first", "call")).await.unwrap();
    source.grant_scope("first", LIFETIME).await.unwrap().unwrap();
    source.spend_or_queue_approval(build_approval("second", "call")).await.unwrap();

    let destination = open_store().await;
    move_contents(&*source, &*destination).await.unwrap();
    let grants = destination.list_scope_grants("teller", "bank", "pay").await.unwrap();
    assert_matches!(&grants[..], [grant] if grant.id == "first" && grant.granted);
    assert!(destination.list_scope_grants("auditor", "bank", "pay").await.unwrap().is_empty());
}

#[tokio::test]
async fn one_time_grant_replaces_scope_grant() {
    let store = open_store().await;
    store.spend_or_queue_approval(build_approval("first", "call")).await.unwrap();
    store.grant_scope("first", LIFETIME).await.unwrap().unwrap();
    assert!(store.grant_approval("first").await.unwrap().unwrap().is_one_time_grant());
    assert!(store.list_scope_grants("teller", "bank", "pay").await.unwrap().is_empty());
}

#[tokio::test]
async fn expired_scope_grant_is_not_listed() {
    let store = open_store().await;
    store.spend_or_queue_approval(build_approval("first", "call")).await.unwrap();
    store.grant_scope("first", Duration::ZERO).await.unwrap().unwrap();
    assert!(store.list_scope_grants("teller", "bank", "pay").await.unwrap().is_empty());
}

#[tokio::test]
async fn expired_approval_cannot_be_granted_or_spent() {
    let store = open_store().await;
    let expires = SystemTime::now() - Duration::from_secs(1);
    let expired = Approval { expires, granted: true, ..build_approval("expired", "call") };
    store.restore_approval(expired).await.unwrap();
    assert!(list_ids(&*store).await.is_empty());
    assert!(store.grant_approval("expired").await.unwrap().is_none());
    assert!(!store.spend_or_queue_approval(build_approval("new", "call")).await.unwrap().granted);
}

#[tokio::test]
async fn restored_grant_replaces_pending_retry() {
    let store = open_store().await;
    store.spend_or_queue_approval(build_approval("retry", "call")).await.unwrap();
    let grant = Approval { granted: true, ..build_approval("original", "call") };
    store.restore_approval(grant).await.unwrap();
    assert_eq!(list_ids(&*store).await, ["original"]);
}

#[tokio::test]
async fn pending_limit_applies_per_caller() {
    let store = open_store().await;
    let other = Approval { subject: "auditor".into(), ..build_approval("other", "other") };
    store.spend_or_queue_approval(other).await.unwrap();
    for index in 0..MAX_PENDING_PER_CALLER + 5 {
        let id = index.to_string();
        store.spend_or_queue_approval(build_approval(&id, &id)).await.unwrap();
    }
    let ids = list_ids(&*store).await;
    assert_eq!(ids.len() as i64, MAX_PENDING_PER_CALLER + 1);
    assert!(ids.contains(&"other".into()));
}

#[tokio::test]
async fn transfer_preserves_version_order_and_moves_approvals() {
    let source = open_store().await;
    let destination = open_store().await;
    for (revision, version) in (0..).zip(["v3", "v1", "v2"]) {
        swap_pins(&*source, revision, build_changes([build_pin("pay", version)])).await;
    }
    source.spend_or_queue_approval(build_approval("pending", "call")).await.unwrap();

    let summary = move_contents(&*source, &*destination).await.unwrap();
    assert_eq!([summary.server_count, summary.pin_count, summary.approval_count], [1, 3, 1]);
    assert_eq!(read_hashes(&*destination).await, read_hashes(&*source).await);
    assert_eq!(list_ids(&*destination).await, ["pending"]);
    assert!(list_ids(&*source).await.is_empty());
}

#[tokio::test]
async fn transfer_rejects_destination_with_same_server() {
    let source = open_store().await;
    let destination = open_store().await;
    swap_pins(&*source, 0, build_changes([build_pin("pay", "v1")])).await;
    swap_pins(&*destination, 0, build_changes([build_pin("pay", "v2")])).await;
    source.spend_or_queue_approval(build_approval("pending", "call")).await.unwrap();

    let result = move_contents(&*source, &*destination).await;
    assert_matches!(result, Err(StoreError::DestinationNotEmpty { server }) if server == "bank");
    assert_eq!(list_ids(&*source).await, ["pending"]);
    assert!(list_ids(&*destination).await.is_empty());
}
