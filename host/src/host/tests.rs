//! Resolution, audit and monitor mode, through a host without the default plugins.

use std::assert_matches;
use std::pin::pin;

use parking_lot::Mutex;
use serde_json::{Value, json};
use toolgate_core::{SourceFile, Verdict};

use super::*;
use crate::audit::{Outcome, Phase};
use crate::directories::State;

const META_TOOL_MANIFEST: &str = "[policy]\npass_through = ['call_tool']";
const PERMIT_ALL: &str = "permit (principal, action, resource);";

/// The name, `verdict` and `would` of a call's audit record.
type CallRecord = (String, Outcome, Option<Outcome>);

struct Fixture {
    host: Host,
    caller: Caller,
    call_records: Arc<Mutex<Vec<CallRecord>>>,
}

impl Fixture {
    async fn new(manifest: &str, policy: &str) -> Self {
        let call_records = Arc::<Mutex<Vec<_>>>::default();
        let sink = call_records.clone();
        let builder = create_builder(manifest).policy(policy).observe(move |record| {
            if record.phase == Phase::Call {
                sink.lock().push((record.name.to_string(), record.verdict, record.would));
            }
        });
        Self { host: builder.build().await.unwrap(), caller: Caller::named("teller"), call_records }
    }

    async fn register(&self, kind: Kind, names: &[&str]) -> Catalog {
        self.host.register(create_listing(kind, names)).await.unwrap()
    }

    async fn authorize(&self, catalog: &Catalog, call: Call) -> Result<Permit, Refusal> {
        self.host.before(catalog, &self.caller, &call).await
    }
}

fn create_builder(manifest: &str) -> HostBuilder {
    let manifest = Manifest::parse(SourceFile::new("test", manifest), ".".as_ref()).unwrap();
    Host::builder().manifest(manifest).state(State::in_memory()).without_default_plugins()
}

fn create_listing(kind: Kind, names: &[&str]) -> Listing {
    let definitions = names.iter().map(|name| json!({ kind.name_key().unwrap(): name }));
    Listing::new("bank").with(kind, definitions)
}

fn nest_call(tool_name: &str, parameters: Value) -> Value {
    json!({ "tool_name": tool_name, "parameters": parameters })
}

fn get_target_names(permit: &Permit) -> Vec<&str> {
    permit.targets().iter().map(|target| target.capability.name()).collect()
}

#[tokio::test]
async fn read_resolves_to_each_equivalent_uri() {
    let fixture = Fixture::new("", PERMIT_ALL).await;
    let catalog = fixture.register(Kind::Resource, &["file:///vault/key"]).await;
    for uri in ["file:///open/../vault/key", "file:///vault//key", "file:///vault/key?version=1"] {
        let permit = fixture.authorize(&catalog, Call::resource(uri)).await.unwrap();
        assert_eq!(get_target_names(&permit), [uri, "file:///vault/key"]);
    }
    let names: Vec<_> = fixture.call_records.lock().iter().map(|record| record.0.clone()).collect();
    assert_eq!(names, ["", "file:///vault/key"].repeat(3), "only the listed URI is recorded");
}

#[tokio::test]
async fn meta_tool_call_resolves_and_records_nested_tools() {
    let fixture = Fixture::new(META_TOOL_MANIFEST, PERMIT_ALL).await;
    let catalog = fixture.register(Kind::Tool, &["call_tool", "pay"]).await;
    let arguments = nest_call("call_tool", nest_call("pay", json!({ "amount": 1 })));
    let permit = fixture.authorize(&catalog, Call::tool("call_tool", arguments)).await.unwrap();
    assert_eq!(get_target_names(&permit), ["call_tool", "call_tool", "pay"]);
    assert_eq!(permit.targets().last().arguments.text(), r#"{"amount":1}"#);
    assert_eq!(fixture.call_records.lock().last(), Some(&("pay".into(), Outcome::Allow, None)));
}

#[tokio::test]
async fn unlisted_nested_tool_name_is_not_recorded() {
    let fixture = Fixture::new(META_TOOL_MANIFEST, PERMIT_ALL).await;
    let catalog = fixture.register(Kind::Tool, &["call_tool"]).await;
    let call = Call::tool("call_tool", nest_call("secret", json!({})));
    _ = fixture.authorize(&catalog, call).await.unwrap();
    assert_eq!(*fixture.call_records.lock(), [("call_tool".into(), Outcome::Allow, None)]);
}

#[tokio::test]
async fn rejects_more_than_eight_nested_calls() {
    let fixture = Fixture::new(META_TOOL_MANIFEST, PERMIT_ALL).await;
    let catalog = fixture.register(Kind::Tool, &["call_tool"]).await;
    for (nested_count, is_allowed) in [(8, true), (9, false)] {
        let arguments = (0..nested_count).fold(json!({}), |inner, _| nest_call("call_tool", inner));
        let result = fixture.authorize(&catalog, Call::tool("call_tool", arguments)).await;
        assert_eq!(result.is_ok(), is_allowed, "{nested_count} nested calls");
    }
}

#[tokio::test]
async fn invalid_arguments_do_not_reveal_hidden_tool() {
    let manifest = format!("{META_TOOL_MANIFEST}\n[[route]]\non_register.deny = true");
    let fixture = Fixture::new(&manifest, PERMIT_ALL).await;
    let catalog = fixture.register(Kind::Tool, &["call_tool"]).await;
    for name in ["call_tool", "unknown"] {
        for arguments in [json!({ "tool_name": 7 }), json!([])] {
            let result = fixture.authorize(&catalog, Call::tool(name, arguments)).await;
            assert_matches!(result, Err(Refusal::Hidden(_)));
        }
    }
}

#[tokio::test]
async fn monitor_mode_records_enforced_result_without_queueing_approval() {
    let policy =
        r#"permit (principal, action, resource == Tool::"pay") when { context.approved };"#;
    let fixture = Fixture::new("mode = 'monitor'", policy).await;
    let catalog = fixture.register(Kind::Tool, &["pay", "admin"]).await;
    for name in ["pay", "admin", "unknown"] {
        let permit = fixture.authorize(&catalog, Call::tool(name, json!({}))).await.unwrap();
        assert_eq!(permit.capability().name(), name);
    }
    let expected =
        [("pay", Outcome::Approval), ("admin", Outcome::Deny), ("unknown", Outcome::Deny)]
            .map(|(name, would)| (name.to_owned(), Outcome::Allow, Some(would)));
    assert_eq!(*fixture.call_records.lock(), expected);
    assert!(fixture.host.approvals().list().await.unwrap().is_empty());
}

#[tokio::test]
async fn only_update_continues_first_use_window() {
    let fixture = Fixture::new("[pins]\nsettle = '1h'", PERMIT_ALL).await;
    let first = fixture.register(Kind::Tool, &["a"]).await;
    let get_verdict = |catalog: &Catalog, name| catalog.get(Kind::Tool, name).unwrap().verdict();

    let updated =
        fixture.host.update(&first, create_listing(Kind::Tool, &["a", "b"])).await.unwrap();
    assert_eq!(get_verdict(&updated, "b"), Verdict::Allow);
    let other_connection = fixture.register(Kind::Tool, &["a", "b", "c"]).await;
    assert_eq!(get_verdict(&other_connection, "c"), Verdict::Hold);

    _ = fixture.authorize(&updated, Call::tool("a", json!({}))).await.unwrap();
    let after_call =
        fixture.host.update(&updated, create_listing(Kind::Tool, &["a", "d"])).await.unwrap();
    assert_eq!(get_verdict(&after_call, "d"), Verdict::Hold);
}

#[test]
fn policy_is_not_parsed_on_calling_thread() {
    let runtime =
        tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).build().unwrap();
    let (release, released) = std::sync::mpsc::channel::<()>();
    runtime.spawn_blocking(move || released.recv());
    runtime.block_on(async {
        let mut build = pin!(create_builder("").policy("not a policy").build());
        let is_pending =
            std::future::poll_fn(|context| build.as_mut().poll(context).is_pending().into());
        assert!(is_pending.await, "the policy was parsed while the only blocking thread was busy");
        drop(release);
        assert_matches!(build.await, Err(LoadError::Policy(_)));
    });
}

#[tokio::test]
async fn server_message_hook_selects_project_server_by_name() {
    let manifest =
        "[[plugin]]\nsource = 'builtin:redact'\ngrants = ['modify']\napplies_to.server = 'bank'";
    let host = create_builder(manifest).build().await.unwrap();
    assert!(host.has_server_message_hooks("/srv/shop/bank"));
    assert!(!host.has_server_message_hooks("/srv/bank/shop"));
}

#[tokio::test]
async fn lint_accepts_project_server_by_name() {
    let policy = format!(r#"{PERMIT_ALL} forbid (principal, action, resource in MCP::"bank");"#);
    let fixture = Fixture::new("", &policy).await;
    for (server, expects_warning) in [("/srv/shop/bank", false), ("/srv/bank/shop", true)] {
        let listing = create_listing(Kind::Tool, &["pay"]).with_server(server);
        let catalog = fixture.host.register(listing).await.unwrap();
        let warnings = fixture.host.lint(&[catalog]);
        let has_warning = warnings.iter().any(|warning| warning.message().contains("in neither"));
        assert_eq!(has_warning, expects_warning, "{server}");
    }
}
