//! One table of steps that must give the same verdicts through every interface.

use serde_json::{Value, json};
use toolgate::{Call, Catalog, Host, Json, Kind, Listing, Manifest, Refusal, Reply, State};
use toolgate_tests::agentgateway::Agentgateway;

use self::Step::{Approve, ChangeCatalog, Grant, Invoke, List};
use self::Verdict::{Denied, Edited, Forwarded, Hidden, NeedsApproval};
use crate::harness::*;

const MANIFEST: &str = r#"
[[plugin]]
source = "builtin:allowlist"
settings.deny = ["wipe", "secret", "file:///vault/*"]
[[plugin]]
source = "probe.wasm"
grants = ["modify"]
settings.before = [
    { when = "DENY", deny = "bad" },
    { when = "TRAP", fault = "trap" },
    { when = "EDIT", set = ["/amount", 1] },
    { when = "RAISE", set = ["/amount", 9000] },
]
settings.after = [{ when = "LEAK", deny = "leak" }]
[[route]]
tool = "wire"
on_register.tags = ["guarded"]
"#;
const POLICY: &str = r#"
permit (principal, action, resource);
forbid (principal, action, resource == Tool::"admin");
forbid (principal, action, resource == Tool::"pay")
unless { context.args.amount.lessThan(decimal("500.0")) };
forbid (principal, action, resource) when { resource.tags.contains("guarded") }
unless { context.approved };
"#;
const KIND_METHODS: [KindMethods; 3] = [
    KindMethods { kind: Kind::Tool, list_method: "tools/list", call_method: "tools/call" },
    KindMethods { kind: Kind::Prompt, list_method: "prompts/list", call_method: "prompts/get" },
    KindMethods {
        kind: Kind::Resource,
        list_method: "resources/list",
        call_method: "resources/read",
    },
];

struct KindMethods {
    kind: Kind,
    list_method: &'static str,
    call_method: &'static str,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    List(Kind, &'static [&'static str]),
    Invoke(Kind, &'static str, &'static str, Verdict),
    /// The server changes `pay` and adds `extra` without a notification.
    ChangeCatalog,
    Approve(&'static str),
    Grant,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Forwarded,
    Edited,
    Hidden,
    Denied,
    NeedsApproval,
}

const STEPS: &[Step] = &[
    List(Kind::Tool, &["pay", "wire"]),
    List(Kind::Prompt, &["greet"]),
    List(Kind::Resource, &["file:///notes"]),
    Invoke(Kind::Tool, "pay", r#"{"amount":499.99}"#, Forwarded),
    Invoke(Kind::Tool, "pay", r#"{"amount":500}"#, Denied),
    Invoke(Kind::Tool, "pay", "{}", Denied),
    Invoke(Kind::Tool, "pay", r#"{"amount":900,"note":"EDIT"}"#, Edited),
    Invoke(Kind::Tool, "pay", r#"{"amount":5,"note":"RAISE"}"#, Denied),
    Invoke(Kind::Tool, "pay", r#"{"amount":5,"note":"DENY"}"#, Denied),
    Invoke(Kind::Tool, "pay", r#"{"amount":5,"note":"TRAP"}"#, Denied),
    Invoke(Kind::Tool, "pay", r#"{"amount":5,"note":"LEAK"}"#, Denied),
    Invoke(Kind::Tool, "admin", "{}", Hidden),
    Invoke(Kind::Tool, "wipe", "{}", Hidden),
    Invoke(Kind::Tool, "poisoned", "{}", Hidden),
    Invoke(Kind::Tool, "absent", "{}", Hidden),
    Invoke(Kind::Prompt, "greet", "{}", Forwarded),
    Invoke(Kind::Prompt, "secret", "{}", Hidden),
    Invoke(Kind::Resource, "file:///notes", "{}", Forwarded),
    Invoke(Kind::Resource, "file:///unlisted", "{}", Forwarded),
    Invoke(Kind::Resource, "file:///vault/key", "{}", Hidden),
    Invoke(Kind::Resource, "file:///notes/../vault/key", "{}", Hidden),
    Invoke(Kind::Tool, "wire", r#"{"to":1}"#, NeedsApproval),
    Grant,
    Invoke(Kind::Tool, "wire", r#"{"to":2}"#, NeedsApproval),
    Invoke(Kind::Tool, "wire", r#"{"to":1}"#, Forwarded),
    Invoke(Kind::Tool, "wire", r#"{"to":1}"#, NeedsApproval),
    ChangeCatalog,
    List(Kind::Tool, &["wire"]),
    Invoke(Kind::Tool, "pay", r#"{"amount":5}"#, Hidden),
    Invoke(Kind::Tool, "extra", "{}", Hidden),
    Approve("pay"),
    List(Kind::Tool, &["pay", "wire"]),
    Invoke(Kind::Tool, "pay", r#"{"amount":5}"#, Forwarded),
    Invoke(Kind::Tool, "extra", "{}", Hidden),
];

fn create_script() -> Value {
    let pay = create_tool_with_description("pay", "Pays.");
    let tools = [
        pay,
        create_tool("wire"),
        create_tool("admin"),
        create_tool("wipe"),
        create_tool_with_description("poisoned", INJECTION_TEXT),
    ];

    let resources =
        ["file:///notes", "file:///vault/key"].map(|uri| json!({ "uri": uri, "name": uri }));
    json!({ "tools": tools, "prompts": [{ "name": "greet" }, { "name": "secret" }], "resources": resources, "resourceTemplates": [] })
}

fn create_changed_script() -> Value {
    let mut changed = create_script();
    changed["tools"][0] = create_tool_with_description("pay", "Pays twice.");
    changed["tools"].as_array_mut().unwrap().push(create_tool("extra"));
    changed
}

fn create_environment() -> TestEnvironment {
    let env = TestEnvironment::with_policy(MANIFEST, POLICY);
    env.set_mock_script(create_script());
    env
}

/// Runs the `STEPS` that apply to `kinds`. `request` maps a method and its params to the response.
fn run_steps(env: &TestEnvironment, kinds: &[Kind], mut request: impl FnMut(&str, Value) -> Value) {
    for step in STEPS {
        match *step {
            List(kind, _) | Invoke(kind, ..) if !kinds.contains(&kind) => {}
            // Approvals are polled from the store, so the list changes asynchronously.
            List(kind, expected) => wait_until(|| {
                let names = get_listed_names(
                    kind,
                    request(KIND_METHODS[kind as usize].list_method, json!({})),
                );
                assert!(names.iter().all(|name| expected.contains(&&**name)), "{names:?}");
                names == expected
            }),
            Invoke(kind, name, arguments, expected) => {
                let method = KIND_METHODS[kind as usize].call_method;
                let arguments = arguments.parse::<Value>().unwrap();
                let mut params = json!({ kind.name_key().unwrap(): name });
                if kind != Kind::Resource {
                    params["arguments"] = arguments;
                }
                // A gateway with typed MCP models forwards only a result of the correct shape.
                let text =
                    json!([{ "type": "text", "text": params["arguments"]["note"].to_string() }]);
                params["_meta"]["mock"]["result"] = match kind {
                    Kind::Tool => json!({ "content": text }),
                    Kind::Prompt => json!({ "messages": [] }),
                    _ => json!({ "contents": [] }),
                };
                let previous_count = env.read_received_messages(method).len();
                let response = request(method, params.clone());
                let forwarded = env.read_received_messages(method).split_off(previous_count).pop();
                assert_eq!(
                    classify_response(&params, forwarded, &response),
                    expected,
                    "{step:?}: {response}"
                );
            }
            ChangeCatalog => _ = env.set_mock_script(create_changed_script()),
            Approve(name) => {
                _ = env.run_command(&["pins", "approve", "bank", name]).expect_status(0)
            }
            Grant => {
                let pending =
                    env.run_command(&["approvals", "list", "--format", "json"]).parse_json();
                env.run_command(&[
                    "approvals",
                    "grant",
                    pending["approvals"][0]["id"].as_str().unwrap(),
                ])
                .expect_status(0);
            }
        }
    }
}

fn get_listed_names(kind: Kind, response: Value) -> Vec<String> {
    let definitions =
        response["result"][kind.result_key()].as_array().unwrap_or_else(|| panic!("{response}"));
    let names = definitions
        .iter()
        .map(|definition| definition[kind.name_key().unwrap()].as_str().unwrap().to_owned());
    names.filter(|name| name != toolgate::STATUS_TOOL).collect()
}

fn classify_response(params: &Value, forwarded: Option<Value>, response: &Value) -> Verdict {
    let Some(message) = response["error"]["message"].as_str() else {
        return if forwarded.unwrap()["params"]["arguments"] == params["arguments"] {
            Forwarded
        } else {
            Edited
        };
    };
    assert_eq!(forwarded.is_some(), message.contains("probe/leak"), "{message}");
    match message {
        _ if message.starts_with("Unknown ") || message == "Resource not found" => Hidden,
        _ if message.contains("needs approval") => NeedsApproval,
        _ if message.contains("denied by") => Denied,
        _ => panic!("{message}"),
    }
}

/// ExtMCP cannot fetch templates itself, and needs them to authorize an unlisted URI.
const LIST_TEMPLATES: &str = "resources/templates/list";
const ALL_KINDS: &[Kind] = &[Kind::Tool, Kind::Prompt, Kind::Resource];

#[test]
fn run_and_serve_give_expected_verdicts() {
    for env in for_each_transport_pair(create_environment) {
        let mut client = env.connect_client();
        run_steps(&env, ALL_KINDS, |method, params| client.request(method, params));
    }
}

#[test]
fn extmcp_gives_expected_verdicts() {
    let env = create_environment();
    let mut extmcp = ExtMcpHarness::start(&env);
    let mut mock = env.connect_to_mock();
    extmcp.forward_request(
        &["bank"],
        LIST_TEMPLATES,
        json!({}),
        |_| json!({ "resourceTemplates": [] }),
    );
    run_steps(&env, ALL_KINDS, |method, params| {
        extmcp.forward_request(&["bank"], method, params, |params| {
            mock.request(method, params)["result"].take()
        })
    });
}

#[test]
#[ignore = "needs a binary in `AGENTGATEWAY`"]
fn agentgateway_gives_expected_verdicts() {
    let env = create_environment();
    let server = env.start_listener(&["extmcp", "--listen", "127.0.0.1:0"]);
    let processor = json!({
        "kind": "remote", "host": server.http_client.address, "methods": { "*": "full" },
        "metadata": { "claims": "{'sub': 'teller'}", "ticket": "mcpGuardrails.ticket" },
    });
    let files = Vec::from_iter(MOCK_ARGS.iter().map(|file| env.resolve_path(file)));
    let gateway = Agentgateway::start(json!({
        "targets": [{ "name": "bank", "stdio": { "cmd": MOCK_PROGRAM, "args": files } }],
        "policies": { "mcpGuardrails": { "processors": [processor] } },
    }));
    let gateway = gateway.unwrap().unwrap();
    let mut client = Client::connect_http(&HttpClient::new(&gateway.address.to_string(), "/mcp"));
    client.request(LIST_TEMPLATES, json!({}));
    run_steps(&env, ALL_KINDS, |method, params| client.request(method, params));
}

#[test]
fn example_gateway_gives_expected_verdicts() {
    let env = create_environment();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_rmcp-gateway-under-test"));
    command
        .current_dir(env.resolve_path(""))
        .args(["toolgate.toml", "state", "bank"])
        .args(MOCK_COMMAND);
    let mut client = Client::spawn_stdio(command, env.resolve_path("stderr.txt"));
    client.initialize(json!({}));
    run_steps(&env, &[Kind::Tool], |method, params| client.request(method, params));
}

#[test]
fn library_gives_expected_verdicts() {
    let env = create_environment();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let builder =
        Host::builder().manifest(Manifest::load(env.resolve_path("toolgate.toml")).unwrap());
    let host =
        runtime.block_on(builder.state(State::at(env.resolve_path("state"))).build()).unwrap();
    let catalog = runtime.block_on(host.register(Listing::new("bank"))).unwrap();
    let mut embedded = EmbeddedGateway { host, catalog, mock: env.connect_to_mock() };
    run_steps(&env, ALL_KINDS, |method, params| {
        match runtime.block_on(embedded.handle_request(method, params)) {
            Ok(result) => json!({ "result": result }),
            Err(Refusal::Hidden(_)) => json!({ "error": { "message": "Unknown name" } }),
            Err(refusal) => json!({ "error": { "message": refusal.to_string() } }),
        }
    });
}

struct EmbeddedGateway {
    host: Host,
    catalog: Catalog,
    mock: Client,
}

impl EmbeddedGateway {
    async fn handle_request(&mut self, method: &str, mut params: Value) -> Result<Json, Refusal> {
        let Self { host, catalog, mock } = self;
        let KindMethods { kind, list_method, .. } = KIND_METHODS
            .into_iter()
            .find(|methods| [methods.list_method, methods.call_method].contains(&method))
            .unwrap();
        if method == list_method {
            let definitions = mock.request(method, params)["result"][kind.result_key()].take();
            let listing =
                catalog.listing().clone().with(kind, Json::from(definitions).elements().unwrap());
            *catalog = host.register(listing).await.unwrap();
            let visible_definitions = host.list(catalog, &create_caller(), kind).unwrap().to_json();
            return Ok(json!({ kind.result_key(): visible_definitions }).into());
        }
        let name = params[kind.name_key().unwrap()].as_str().unwrap();
        let arguments = params["arguments"].clone();
        let call = match kind {
            Kind::Tool => Call::tool(name, arguments),
            Kind::Prompt => Call::prompt(name, arguments),
            _ => Call::resource(name),
        };
        let permit = host.before(catalog, &create_caller(), &call).await?;
        if kind != Kind::Resource {
            params["arguments"] = permit.arguments().to().unwrap();
        }
        let reply = Reply::Success(mock.request(method, params)["result"].take().into());
        Ok(host.after(&permit, reply).await?.body().clone())
    }
}
