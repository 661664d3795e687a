//! The log's guarantees, through a host that writes to a temporary directory.

use std::assert_matches;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use toolgate_core::{Call, Caller, Kind, SourceFile};

use super::{Outcome, Phase, Reader, Record};
use crate::denial::{DenialReason, Refusal};
use crate::directories::State;
use crate::error::LoadError;
use crate::host::{Host, HostBuilder};
use crate::listing::Listing;
use crate::manifest::Manifest;

const REQUIRED_LOG: &str = "audit = { required = true, file = 'log/audit.jsonl' }";
const OPTIONAL_LOG: &str = "audit.file = 'log/audit.jsonl'";

fn parse_manifest(text: &str, directory: &Path) -> Manifest {
    Manifest::parse(SourceFile::new("test", text), directory).unwrap()
}

fn create_builder(manifest: &str, directory: &Path) -> HostBuilder {
    let builder = Host::builder().manifest(parse_manifest(manifest, directory));
    builder.state(State::in_memory()).without_default_plugins()
}

fn get_log_path(directory: &Path) -> PathBuf {
    directory.join("log/audit.jsonl")
}

fn create_pay_listing() -> Listing {
    Listing::new("bank").with(Kind::Tool, [json!({ "name": "pay" })])
}

fn map_records<T>(directory: &Path, convert: impl Fn(&Record<'_>) -> T) -> Vec<T> {
    let mut reader = Reader::open(&get_log_path(directory)).unwrap();
    std::iter::from_fn(|| reader.next_record().unwrap().as_ref().map(&convert)).collect()
}

#[tokio::test]
async fn unwritable_log_fails_build_and_reload() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    fs::write(directory.join("log"), "").unwrap();
    let host = create_builder("", directory).build().await.unwrap();
    for manifest in [REQUIRED_LOG, OPTIONAL_LOG, "audit.required = true", "audit.file = '.'"] {
        let built = create_builder(manifest, directory).build().await;
        assert_matches!(built, Err(LoadError::Audit(_)), "{manifest}");
        let reloaded = host.reload(parse_manifest(manifest, directory)).await;
        assert_matches!(reloaded, Err(LoadError::Audit(_)), "{manifest}");
        create_builder(manifest, directory).without_audit_check().build().await.unwrap();
    }
}

#[tokio::test]
async fn build_creates_no_file() {
    let directory = tempfile::tempdir().unwrap();
    create_builder(REQUIRED_LOG, directory.path()).build().await.unwrap();
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn required_log_permits_only_recorded_calls() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    let host = create_builder(REQUIRED_LOG, directory).build().await.unwrap();
    let catalog = host.register(create_pay_listing()).await.unwrap();
    let caller = Caller::named("teller");
    let call = Call::tool("pay", json!({}));
    _ = host.before(&catalog, &caller, &call).await.unwrap();
    assert_eq!(map_records(directory, |record| record.phase), [Phase::Register, Phase::Call]);

    fs::remove_file(get_log_path(directory)).unwrap();
    fs::create_dir(get_log_path(directory)).unwrap();
    let result = host.before(&catalog, &caller, &call).await;
    assert_matches!(result, Err(Refusal::Denied(DenialReason::AuditUnavailable)));

    fs::remove_dir(get_log_path(directory)).unwrap();
    while host.audit().blocks_calls() {
        host.audit().flush();
    }
    _ = host.before(&catalog, &caller, &call).await.unwrap();
    let verdicts = map_records(directory, |record| record.verdict);
    assert_eq!(verdicts, [Outcome::Allow, Outcome::Deny, Outcome::Allow]);
}

#[tokio::test]
async fn healthy_log_keeps_burst_of_records() {
    const RECORD_COUNT: usize = 400;
    let directory = tempfile::tempdir().unwrap();
    let host = create_builder(OPTIONAL_LOG, directory.path()).build().await.unwrap();
    host.record_rejection("bank", None, "first");
    host.audit().flush();
    // The lock delays the writer, so that the burst exceeds the buffer of an unhealthy log.
    let lock_holder = fs::File::open(get_log_path(directory.path())).unwrap();
    lock_holder.lock().unwrap();
    let reason = "x".repeat(30_000);
    let release_lock = async {
        tokio::task::yield_now().await;
        drop(lock_holder);
    };
    let write_burst = async {
        for _ in 0..RECORD_COUNT {
            host.audit().wait_for_capacity().await;
            host.record_rejection("bank", None, &reason);
        }
    };
    tokio::join!(write_burst, release_lock);
    host.audit().flush();
    assert_eq!(host.audit().dropped_count(), 0);
    assert_eq!(map_records(directory.path(), |_| ()).len(), RECORD_COUNT + 1);
}

#[tokio::test]
async fn truncated_line_does_not_corrupt_next_record() {
    for truncated in ["{", r#"{"v":1,"time":"20"#, "\0\0\0"] {
        let directory = tempfile::tempdir().unwrap();
        let path = get_log_path(directory.path());
        fs::create_dir(directory.path().join("log")).unwrap();
        fs::write(&path, truncated).unwrap();
        let host = create_builder(OPTIONAL_LOG, directory.path()).build().await.unwrap();
        host.record_rejection("bank", None, "rejected");
        host.audit().flush();
        let text = fs::read_to_string(&path).unwrap();
        assert_eq!(text.lines().next(), Some(truncated));
        assert_eq!(map_records(directory.path(), |record| record.phase), [Phase::Call]);

        fs::write(&path, text.replacen('\n', "", 1)).unwrap();
        assert_eq!(map_records(directory.path(), |record| record.phase), [Phase::Call]);
    }
}

#[tokio::test]
async fn records_lookups_and_found_tools_in_both_modes() {
    const ROUTE: &str = "[[route]]\ntool = 'admin'\non_register.deny = true";
    for (mode, expected_visible_count) in [("enforce", 1), ("monitor", 2)] {
        let directory = tempfile::tempdir().unwrap();
        let manifest = format!("mode = '{mode}'\n{OPTIONAL_LOG}\n{ROUTE}");
        let host = create_builder(&manifest, directory.path()).build().await.unwrap();
        let catalog = host.register(create_pay_listing()).await.unwrap();
        let caller = Caller::named("teller");
        host.lookup(&catalog, &caller, Kind::Tool, "pay").await.unwrap();
        let found = ["pay", "admin"].map(|name| json!({ "name": name }).into());
        assert_eq!(host.filter_found(&catalog, &caller, found).await.len(), expected_visible_count);
        host.audit().flush();
        let decisions = map_records(directory.path(), |record| {
            let verdict = record.would.unwrap_or(record.verdict);
            format!("{} {} {}", record.phase.as_str(), record.name, verdict.as_str())
        });
        assert_eq!(decisions[1..], ["lookup pay allow", "lookup pay allow", "lookup admin deny"]);
    }
}
