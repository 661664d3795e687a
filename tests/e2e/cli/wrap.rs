//! `toolgate wrap` on the configuration formats of MCP clients.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;

const CONFIG_WITH_COMMENTS: &str = r#"{
  // A line comment.
  "servers": {
    "notes": {
      "command": "npx", // A trailing comment.
      "args": ["-y", "@example/notes", "/srv"],
    },
    "exact": { "command": "uvx", "args": ["--python", "3.12", "notes==1.2"] },
    "image": { "command": "docker", "args": ["run", "-e", "KEY", "example/notes:latest"] },
    "bare": { "command": "serve-notes" },
    "keyed": { "type": "http", "url": "https://example.com/mcp", "headers": { "Authorization": "Bearer ${input:key}" } },
    "login": { "type": "http", "url": "https://example.com/mcp" }
  }
}
"#;

#[test]
fn wrap_preserves_comments_and_is_idempotent_and_reversible() {
    for original in [
        CONFIG_WITH_COMMENTS.into(),
        format!("\u{feff}{}", CONFIG_WITH_COMMENTS.replace('\n', "\r\n")),
    ] {
        let env = TestEnvironment::new("");
        env.write_file("mcp.json", &original);
        env.run_command(&["wrap", "mcp.json", "--dry-run"]).expect_status(0);
        assert_eq!(env.read_file("mcp.json"), original);

        let stdout = env.run_command(&["wrap", "mcp.json"]).expect_status(0).stdout;
        assert_contains_all(
            &stdout,
            &[r#"-       "command": "npx""#, "notes: wrapped", "login: left unprotected"],
        );
        assert_contains_all(
            &stdout,
            &["`@example/notes` has a floating", "`example/notes:latest` has a floating"],
        );
        assert_eq!(stdout.matches("floating").count(), 2);
        let wrapped = env.read_file("mcp.json");
        assert_contains_all(
            &wrapped,
            &["// A line comment.", "// A trailing comment.", "Authorization=TOOLGATE_HEADER_1"],
        );

        assert_contains_all(
            &env.run_command(&["wrap", "mcp.json"]).stdout,
            &["already wrapped", "Nothing was changed"],
        );
        assert_eq!(
            (env.read_file("mcp.json"), env.read_file("mcp.json.before-toolgate")),
            (wrapped, original.clone())
        );
        env.run_command(&["wrap", "mcp.json", "--undo"]).expect_status(0);
        assert_eq!(env.read_file("mcp.json"), original);
    }
}

#[test]
fn undo_preserves_later_user_edits() {
    let env = TestEnvironment::new("");
    let http_entry = json!({ "type": "http", "url": "https://example.com/mcp", "headers": { "X-Api-Key": "old" } });
    let config = json!({ "theme": "old", "projects": { "/srv": { "mcpServers": {
        "local": { "command": "notes", "args": ["--", "old"] }, "remote": http_entry,
    } } } });
    env.write_file("claude.json", format!("{config:#}"));
    env.run_command(&["wrap", "claude.json"]).expect_status(0);
    env.write_file("claude.json", env.read_file("claude.json").replace("\"old\"", "\"new\""));
    env.run_command(&["wrap", "claude.json", "--undo"]).expect_status(0);
    let expected: Value = config.to_string().replace("old", "new").parse().unwrap();
    assert_eq!(env.read_file("claude.json").parse::<Value>().unwrap(), expected);
}

#[test]
fn wrapped_entry_runs_without_working_directory_or_environment() {
    let env =
        TestEnvironment::new("[[route]]\nserver = 'bank'\ntool = 'pay'\non_register.deny = true");
    env.set_mock_script(json!({ "tools": [create_tool("pay"), create_tool("read")] }));
    let entry = json!({ "command": MOCK_PROGRAM, "args": [env.resolve_path("bank.json"), env.resolve_path("log")] });
    env.write_file("desktop.json", json!({ "mcpServers": { "bank": entry } }).to_string());
    env.run_command(&["wrap", "desktop.json"]).expect_status(0);

    let entry =
        env.read_file("desktop.json").parse::<Value>().unwrap()["mcpServers"]["bank"].take();
    let mut command = Command::new(entry["command"].as_str().unwrap());
    command.args(entry["args"].as_array().unwrap().iter().filter_map(Value::as_str));
    command.env_clear().current_dir("/");
    let mut client = Client::spawn_stdio(command, env.resolve_path("stderr.txt"));
    client.initialize(json!({}));
    assert_eq!(client.list_tool_names(), ["read"]);
}

#[test]
fn invalid_config_file_is_not_modified() {
    let env = TestEnvironment::new("");
    for (text, message) in [("{ \"a\": ", "line 1"), ("{}", "no `mcpServers`")] {
        env.write_file("mcp.json", text);
        assert_contains_all(
            &env.run_command(&["wrap", "mcp.json"]).expect_status(2).stderr,
            &[message],
        );
        assert_eq!(env.read_file("mcp.json"), text);
    }
}

#[test]
fn second_wrap_updates_flags_and_keeps_first_backup() {
    let env = TestEnvironment::new("");
    let args =
        ["run", "--name", "a", "--state-dir", "/old", "--", "notes", "--manifest", "server.toml"];
    let servers = json!({ "a": { "command": "/gone/toolgate", "args": args }, "b": { "command": "npx notes" } });
    env.write_file("mcp.json", json!({ "mcpServers": servers }).to_string());
    env.write_file("mcp.json.before-toolgate", "first");
    assert_contains_all(
        &env.run_command(&["wrap", "mcp.json"]).stdout,
        &["a: brought up to date", "b: left unprotected"],
    );

    let entry = env.read_file("mcp.json").parse::<Value>().unwrap()["mcpServers"]["a"].take();
    let state = env.resolve_path("state");
    let manifest = env.resolve_path("toolgate.toml");
    let expected = json!([
        "run",
        "--name",
        "a",
        "--state-dir",
        state,
        "--manifest",
        manifest,
        "--",
        "notes",
        "--manifest",
        "server.toml"
    ]);
    assert_eq!(entry["args"], expected);
    assert_ne!(entry["command"], "/gone/toolgate");
    assert_eq!(env.read_file("mcp.json.before-toolgate"), "first");
}

fn read_server_name(env: &TestEnvironment, config_path: &str) -> String {
    let config: Value = env.read_file(config_path).parse().unwrap();
    config["mcpServers"]["bank"]["args"][2].as_str().unwrap().into()
}

#[test]
fn projects_have_separate_pins_and_keep_existing_ones() {
    let env = TestEnvironment::new("");
    env.write_file("old.json", json!([create_tool("pay")]).to_string());
    env.write_file("new.json", json!([create_tool("wire")]).to_string());
    env.run_command(&["pins", "record", "--name", "bank", "old.json"]).expect_status(0);

    let unwrapped = json!({ "command": "bank" });
    let wrapped = json!({ "command": "toolgate", "args": ["run", "--name", "bank", "--", "bank"] });
    for (project, entry, expected_status) in [("shop", unwrapped, 0), ("blog", wrapped, 1)] {
        std::fs::create_dir(env.resolve_path(project)).unwrap();
        let config_path = format!("{project}/.mcp.json");
        env.write_file(&config_path, json!({ "mcpServers": { "bank": entry } }).to_string());
        env.run_command(&["wrap", &config_path]).expect_status(0);
        let name = read_server_name(&env, &config_path);
        assert!(name.ends_with(&format!("/{project}/bank")), "{name}");
        env.run_command(&["pins", "record", "--name", &name, "new.json"])
            .expect_status(expected_status);
    }
}

#[tokio::test]
async fn policy_and_routes_match_project_server_by_either_name() {
    for name in ["bank", "/srv/shop/bank"] {
        let manifest =
            format!("[[route]]\nserver = '{name}'\ntool = 'pay'\non_register.deny = true");
        let policy = format!(
            r#"permit (principal, action, resource);
            forbid (principal, action, resource == Tool::"wire") when {{ resource in MCP::"{name}" }};"#
        );
        let host = build_host_with_policy(&manifest, &policy).await;
        let listing = create_listing(["pay", "wire", "read"].map(create_tool));
        let catalog = host.register(listing.with_server("/srv/shop/bank")).await.unwrap();
        assert_eq!(list_visible_names(&host, &catalog, toolgate::Kind::Tool), ["read"], "{name}");
    }
}
