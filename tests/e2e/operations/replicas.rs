//! Replicas of `serve` that share a real PostgreSQL database.

use std::process::Command;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::run_under_load;
use crate::harness::approval::get_approval_id;
use crate::harness::*;

const POLICY: &str = r#"permit (principal, action, resource);
forbid (principal, action, resource == Tool::"wire") unless { context.approved };"#;

fn create_script(pay_description: &str) -> Value {
    json!({ "tools": [create_tool_with_description("pay", pay_description), create_tool("read"), create_tool("wire")] })
}

struct Replica {
    server: ServerProcess,
    env: TestEnvironment,
}

fn start_replicas(manifest: &str) -> [Replica; 2] {
    [(); 2].map(|()| {
        let env = TestEnvironment::with_policy(manifest, POLICY);
        Replica { server: env.set_mock_script(create_script("Pays.")).start_serve(""), env }
    })
}

#[test]
fn pin_and_approval_tests_pass_on_postgres() {
    let postgres = Postgres::new();
    let mut command = Command::new(std::env::current_exe().unwrap());
    postgres.set_server_variable(command.args(["::pins::", "::approvals::"]));
    let output = command.output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains("stdio::pins::"), "{report}");
}

#[test]
fn hold_and_approval_apply_to_all_replicas() {
    let postgres = Postgres::new();
    let replicas =
        start_replicas(&format!("{}register.max_age = '1h'", postgres.create_database()));
    let mut clients =
        replicas.each_ref().map(|replica| Client::connect_http(&replica.server.http_client));
    clients
        .iter_mut()
        .for_each(|client| assert_eq!(client.list_tool_names(), ["pay", "read", "wire"]));

    for replica in &replicas {
        replica.env.set_mock_script(create_script("Pays twice."));
    }
    assert_eq!(clients[0].list_tool_names(), ["read", "wire"]);
    for client in &mut clients {
        assert_eq!(wait_for_value(|| client.get_call_error_code("pay")), -32602);
        client.received_within_timeout(TOOLS_CHANGED);
    }
    replicas[1].env.run_command(&["pins", "approve", "bank", "pay"]).expect_status(0);
    for client in &mut clients {
        client.wait_for_method(TOOLS_CHANGED);
        assert_eq!(client.get_call_error_code("pay"), None);
    }
}

#[test]
fn grant_is_consumed_once_under_concurrent_calls() {
    let postgres = Postgres::new();
    let replicas = start_replicas(&postgres.create_database());
    let mut clients: Vec<_> = (0..12)
        .map(|index| Client::connect_http(&replicas[index % 2].server.http_client))
        .collect();
    for round in 1..=5 {
        let response = clients[0].call_tool("wire", json!({ "round": round }));
        replicas[1]
            .env
            .run_command(&["approvals", "grant", get_approval_id(&response)])
            .expect_status(0);
        let barrier = &Barrier::new(clients.len());
        std::thread::scope(|scope| {
            for client in &mut clients {
                scope.spawn(move || {
                    (barrier.wait(), client.call_tool("wire", json!({ "round": round })))
                });
            }
        });
        let forwarded_count: usize = replicas
            .iter()
            .map(|replica| replica.env.read_received_messages("tools/call").len())
            .sum();
        assert_eq!(forwarded_count, round);
    }
}

#[test]
fn changed_tool_stays_held_across_database_restart() {
    let mut postgres = Postgres::new();
    let replicas =
        start_replicas(&format!("{}register.max_age = '0s'", postgres.create_database()));
    let [Replica { server: first, env }, Replica { server: second, .. }] = &replicas;
    let mut client = Client::connect_http(&first.http_client);
    let response = client.call_tool("wire", json!({}));
    env.run_command(&["approvals", "grant", get_approval_id(&response)]).expect_status(0);

    let is_changed = AtomicBool::new(false);
    let send_requests = |client: &mut Client| {
        let must_be_held = is_changed.load(Ordering::SeqCst);
        assert!(client.get_call_error_code("pay").is_some() || !must_be_held);
        assert_eq!(client.get_call_error_code("read"), None);
    };
    let wait_for_store_down_gauge = |expected| {
        wait_until(|| {
            [first, second]
                .iter()
                .all(|server| server.read_metric(&["toolgate_store_down"]) == expected)
        })
    };
    run_under_load(&[&first.http_client, &second.http_client], send_requests, || {
        postgres.stop();
        for replica in &replicas {
            replica.env.set_mock_script(create_script("Pays twice."));
        }
        is_changed.store(true, Ordering::SeqCst);
        wait_for_store_down_gauge(1.0);
        assert_eq!(Client::connect_http(&second.http_client).list_tool_names(), ["read", "wire"]);
        assert_contains_all(
            &client.call_tool("wire", json!({})).to_string(),
            &["the store is unavailable"],
        );
        assert_eq!(first.admin_client.with_path("/readyz").send("GET", "").status, 200);

        postgres.start();
        wait_for_store_down_gauge(0.0);
        wait_until(|| env.run_command(&["pins", "diff", "bank"]).stdout.contains("twice"));
    });
    assert_eq!(client.get_call_error_code("wire"), None);
}

#[test]
fn rejects_emptied_or_newer_database() {
    let postgres = Postgres::new();
    for (sql, message) in [
        ("DROP SCHEMA toolgate CASCADE", "is corrupt"),
        ("TRUNCATE toolgate.servers CASCADE", "is corrupt"),
        ("INSERT INTO toolgate.format VALUES (99)", "upgrade Toolgate"),
    ] {
        let env = TestEnvironment::new(&postgres.create_database());
        let mut client = env.set_mock_script(create_script("Pays.")).connect_client();
        client.list_tool_names();
        env.execute_sql(sql);
        env.set_mock_script(create_script("Pays twice."));
        assert_contains_all(&client.request("tools/list", json!({})).to_string(), &[message]);
    }
}

#[test]
fn reload_onto_empty_database_is_rejected() {
    let postgres = Postgres::new();
    let env = TestEnvironment::new("# SQLite");
    let mut client = env.set_mock_script(create_script("Pays.")).connect_client();
    client.list_tool_names();
    env.set_mock_script(create_script("Pays twice."));
    let visible_tools = client.list_tool_names();
    env.write_file("toolgate.toml", postgres.create_database());
    wait_until(|| env.read_file("stderr.txt").contains("`toolgate store move` first"));
    assert_eq!(
        (client.list_tool_names(), client.get_call_error_code("pay")),
        (visible_tools, Some(-32602))
    );
}

#[test]
fn store_move_copies_everything_and_never_overwrites() {
    let postgres = Postgres::new();
    let env = TestEnvironment::with_policy("", POLICY);
    let dump_store = |env: &TestEnvironment| {
        [["pins", "list"], ["approvals", "list"]].map(|[command, subcommand]| {
            env.run_command(&[command, subcommand, "--format", "json"]).parse_json()
        })
    };
    env.set_mock_script(create_script("Pays.")).connect_client().list_tool_names();
    env.set_mock_script(create_script("Pays\u{0} twice, über."))
        .connect_client()
        .call_tool("wire", json!({ "to": "\u{0}" }));
    env.set_mock_script(create_script("Pays thrice.")).connect_client().list_tool_names();
    let original = dump_store(&env);
    assert_contains_all(
        &env.run_command(&["store", "move", "--to", "postgres"]).expect_status(2).stderr,
        &["[store]"],
    );

    let database = postgres.create_database();
    env.write_file("toolgate.toml", &database);
    assert_contains_all(
        &env.run_command(&["store", "move", "--to", "postgres"]).expect_status(0).stdout,
        &["1 server, and 1 approval"],
    );
    assert_eq!(dump_store(&env), original);
    assert_contains_all(
        &env.run_command(&["store", "move", "--to", "sqlite"]).expect_status(2).stderr,
        &["bank"],
    );

    let other_env = TestEnvironment::new(&database);
    other_env.run_command(&["store", "move", "--to", "sqlite"]).expect_status(0);
    other_env.write_file("toolgate.toml", "");
    assert_eq!(dump_store(&other_env), original);
}

#[test]
fn connection_error_omits_password() {
    for url in ["postgres://u:s3cret@/db?host=/nowhere", "postgres://u:s3cret@/db?sslmode=s3cret"] {
        let output = TestEnvironment::new(&format!("store.postgres = '{url}'"))
            .run_command(&["pins", "list"])
            .expect_status(2);
        assert!(!output.stderr.contains("s3cret"), "{}", output.stderr);
    }
}
