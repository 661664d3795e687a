//! Sandbox isolation, resource limits and the compile cache.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use serde_json::json;
use toolgate::{Call, Caller, Host, Kind, State};

use crate::harness::*;

#[tokio::test]
async fn plugin_fault_denies_only_the_current_item() {
    let host = build_host(&format_probe_manifest("timeout = '500ms'\nmemory = '48MiB'")).await;
    for (fault, expected_message) in [
        ("TRAP", "crashed"),
        ("SPIN", "timed out after 500ms"),
        ("SLEEP", "timed out after 500ms"),
        ("EXHAUST-MEMORY", "memory limit of 50331648 bytes"),
        ("RECURSE", "crashed"),
        ("FLOOD-STDERR", "timed out after 500ms"),
        ("FLOOD-LABELS", "10000 tags; the maximum is 64"),
        ("FLOOD-FINDINGS", "too large"),
        ("FLOOD-MESSAGE", "too large"),
    ] {
        let catalog =
            host.register(create_listing(["first", fault, "last"].map(create_tool))).await.unwrap();
        assert_eq!(list_visible_names(&host, &catalog, Kind::Tool), ["first", "last"]);
        assert_contains_all(
            &find_capability(&catalog, fault).findings()[0].message,
            &[expected_message],
        );

        let refusal =
            authorize_call(&host, &catalog, "first", json!({ "note": fault })).await.unwrap_err();
        assert_contains_all(&refusal.to_string(), &["probe/plugin-error", expected_message]);
        assert!(authorize_call(&host, &catalog, "first", json!({})).await.is_ok());
    }
}

#[tokio::test]
async fn hook_cannot_observe_earlier_calls_or_host_environment() {
    let host = build_host(&format_probe_manifest("")).await;
    let catalog = host.register(create_listing([create_tool("pay")])).await.unwrap();
    let get_denial_message = async |trigger| {
        authorize_call(&host, &catalog, "pay", json!({ "note": trigger }))
            .await
            .unwrap_err()
            .to_string()
    };
    for _ in 0..3 {
        assert_eq!(get_denial_message("SHOW-COUNT").await, "denied by probe/seen: 1");
    }
    assert_contains_all(
        &get_denial_message("SHOW-ENVIRONMENT").await,
        &["variables=0 arguments=0 files=false sockets=false"],
    );
}

#[tokio::test]
async fn cancelled_calls_release_plugin_instances() {
    fn assert_shareable<T: Clone + Send + Sync + 'static>(value: T) -> T {
        value
    }
    let host = assert_shareable(build_host(&format_probe_manifest("timeout = '1h'")).await);
    let catalog =
        assert_shareable(host.register(create_listing([create_tool("pay")])).await.unwrap());
    for fault in ["SPIN", "SLEEP"].repeat(150) {
        let blocked = authorize_call(&host, &catalog, "pay", json!({ "note": fault }));
        assert!(tokio::time::timeout(Duration::from_millis(1), blocked).await.is_err());
    }
    let spawned =
        tokio::spawn(async move { authorize_call(&host, &catalog, "pay", json!({})).await });
    assert!(spawned.await.unwrap().is_ok());
}

#[tokio::test]
async fn large_arguments_pass_under_default_limits() {
    let host = build_host(&format_probe_manifest("")).await;
    let catalog = host.register(create_listing([create_tool("pay")])).await.unwrap();
    assert!(
        authorize_call(&host, &catalog, "pay", json!({ "file": "x".repeat(60 << 20) }))
            .await
            .is_ok()
    );
}

#[tokio::test]
async fn corrupt_cache_entry_is_recompiled() {
    let directory = tempfile::TempDir::new().unwrap();
    let manifest = format!(
        "{NO_DEFAULT_PLUGINS}[[plugin]]\nsource = 'amount-cap.wasm'\nsettings = {{ limit = 5 }}"
    );
    let load_host = async || -> Host {
        let state = State::in_memory().with_cache(directory.path().join("cache"));
        create_host_builder(&manifest).unwrap().state(state).build().await.unwrap()
    };
    drop(load_host().await);
    let entry =
        std::fs::read_dir(directory.path().join("cache")).unwrap().next().unwrap().unwrap().path();
    let mut corrupt = std::fs::read(&entry).unwrap();
    corrupt[4096..8192].fill(0xcc);
    std::fs::write(&entry, &corrupt).unwrap();

    let host = load_host().await;
    assert_ne!(std::fs::read(&entry).unwrap(), corrupt);
    let catalog = host.register(create_listing([create_tool("pay")])).await.unwrap();
    assert!(authorize_call(&host, &catalog, "pay", json!({ "amount": 5 })).await.is_ok());
    assert!(authorize_call(&host, &catalog, "pay", json!({ "amount": 6 })).await.is_err());
}

#[tokio::test]
async fn blocked_calls_of_one_caller_do_not_starve_another() {
    let host = build_host(&format_probe_manifest("timeout = '1h'")).await;
    let catalog = host.register(create_listing([create_tool("pay")])).await.unwrap();
    let blocked =
        (0..200).map(|_| authorize_call(&host, &catalog, "pay", json!({ "note": "SLEEP" })));
    let other_caller = Caller::named("other");
    let benign_call = Call::tool("pay", json!({}));
    let delayed_call = async {
        tokio::time::sleep(Duration::from_millis(200)).await;
        host.before(&catalog, &other_caller, &benign_call).await
    };
    tokio::select! {
        _ = futures_util::future::join_all(blocked) => panic!("the blocked calls finished first"),
        verdict = delayed_call => assert!(verdict.is_ok()),
    }
}

#[test]
fn runs_in_4_gb_address_space_with_concurrent_cache_writers() {
    let env = TestEnvironment::new(&format!(
        "{NO_DEFAULT_PLUGINS}[[plugin]]\nsource = 'probe.wasm'\nsettings.register = [{{ deny = 'all' }}]"
    ));
    env.set_mock_script(json!({ "tools": [create_tool("pay")] }));
    let command_line = format!(
        "cd {:?}; ulimit -v 4000000; {:?} --manifest toolgate.toml --state-dir isolated scan bank.json",
        env.resolve_path(""),
        env.build_command(&[]).get_program()
    );
    let run_scan =
        || assert_contains_all(&run_shell(&command_line).expect_status(1).stdout, &["probe/all"]);
    std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(run_scan)));
    run_scan();
    let cache = env.resolve_path("isolated/cache");
    assert_eq!(
        (cache.read_dir().unwrap().count(), cache.metadata().unwrap().mode() & 0o777),
        (1, 0o700)
    );

    let compiled = cache.read_dir().unwrap().next().unwrap().unwrap().path();
    env.write_file("toolgate.toml", format!("[[plugin]]\nsource = {compiled:?}"));
    assert_contains_all(
        &env.run_command(&["check"]).expect_status(2).stderr,
        &["not a WebAssembly component"],
    );
}
