//! Runs the examples in the documentation and in `--help`. The plugin guide and the library's
//! README have their own test scripts.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use toolgate::{Manifest, SourceFile};

use crate::harness::*;

/// Commands that need input which an example cannot provide, such as an approval id.
/// Only their argument parsing is checked.
const PARSE_ONLY_COMMANDS: [&str; 9] = [
    "approvals grant",
    "approvals refuse",
    "pins approve",
    "pins revoke",
    "store move",
    "plugin build",
    "plugin test",
    "plugin inspect",
    "plugin push",
];

/// Returns the fenced code blocks in `language` from `README.md` and `docs/`.
fn read_code_blocks(language: &str) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let pages = fs::read_dir(root.join("docs")).unwrap().map(|page| page.unwrap().path());
    let text: String = pages
        .chain([root.join("README.md")])
        .map(|page| fs::read_to_string(page).unwrap())
        .collect();
    let blocks = text.split("```").skip(1).step_by(2);
    let selected = blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    let selected = Vec::from_iter(selected.map(String::from));
    assert!(!selected.is_empty());
    selected
}

/// Creates an environment with every file that the examples name. Its `npx` starts the mock server.
fn create_example_environment() -> TestEnvironment {
    let env = TestEnvironment::with_policy("", PERMIT_ALL);
    env.set_mock_script(json!({ "tools": [create_tool("refund")] }));
    let entry = format!("[[server]]\nname = 'bank'\nurl = '{}'", env.get_mock_url());
    env.write_file("toolgate.toml", format!("{}\n{entry}", env.read_file("toolgate.toml")));
    fs::create_dir(env.resolve_path(".cursor")).unwrap();
    let toolgate = env.build_command(&[]).get_program().to_string_lossy().into_owned();
    std::os::unix::fs::symlink(toolgate, env.resolve_path("toolgate")).unwrap();
    for (name, text) in [
        ("tools.json", env.read_file("bank.json")),
        ("more.jsonl", env.read_file("bank.json")),
        ("claims.json", r#"{"sub": "teller"}"#.into()),
        (".cursor/mcp.json", r#"{"mcpServers": {"files": {"command": "npx"}}}"#.into()),
        ("npx", format!("#!/bin/sh\nexec {}", MOCK_COMMAND.join(" "))),
    ] {
        env.write_file(name, text);
    }
    fs::set_permissions(env.resolve_path("npx"), PermissionsExt::from_mode(0o700)).unwrap();
    env.run_command(&["pins", "record", "--name", "files", "tools.json"]).expect_status(0);
    env
}

fn run_example(block: &str) {
    let env = create_example_environment();
    let block = block.replace("\\\n", " ");
    let block = [
        ("https://example.com/mcp", env.get_mock_url()),
        ("https://bank.example.com/mcp", env.get_mock_url()),
        ("registry.example.com", env.get_mock_url().trim_start_matches("http://")),
        (":8642", ":0"),
        (":8643", ":0"),
        ("unix:/run/", "unix:"),
    ]
    .iter()
    .fold(block, |block, (documented, local)| block.replace(documented, local));
    assert!(!block.contains("example.com"), "{block}");

    for line in block.lines().map(str::trim).filter(|line| line.contains("toolgate ")) {
        let is_service = line.contains("--listen");
        let mut shell = Command::new("bash")
            .args(["-c", &format!("{} {line}", if is_service { "exec" } else { "" })])
            .current_dir(env.resolve_path(""))
            .env("PATH", format!("{}:/usr/bin:/bin", env.resolve_path("").display()))
            .envs([
                ("HOME", env.resolve_path("")),
                ("TOOLGATE_STATE_DIR", env.resolve_path("state")),
            ])
            .envs([
                ("BANK_TOKEN", "t"),
                ("EXAMPLE_TOKEN", "t"),
                ("TOOLGATE_MANIFEST", "toolgate.toml"),
            ])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(fs::File::create(env.resolve_path("stderr.txt")).unwrap())
            .spawn()
            .unwrap();
        if is_service {
            wait_until(|| env.read_file("stderr.txt").contains("listening on"));
            kill_process(Pid::from_child(&shell), Signal::TERM).unwrap();
        }
        let status = shell.wait().unwrap();
        let stderr = env.read_file("stderr.txt");
        let is_parse_only = PARSE_ONLY_COMMANDS.iter().any(|command| line.contains(command))
            && !stderr.contains("--help");
        assert!(status.success() || is_parse_only, "{line}: {stderr}");
    }
}

#[test]
fn documented_commands_succeed() {
    read_code_blocks("sh")
        .iter()
        .filter(|block| block.contains("toolgate "))
        .for_each(|block| run_example(block));
}

#[test]
fn every_subcommand_help_has_working_example() {
    let env = TestEnvironment::new("");
    let mut paths = vec![Vec::new()];
    while let Some(path) = paths.pop() {
        let help = env
            .run_command(&Vec::from_iter(path.iter().map(String::as_str).chain(["--help"])))
            .stdout;
        let Some((_, commands)) = help.split_once("Commands:\n") else {
            let example = help.split_once("\nExample").unwrap_or_else(|| panic!("{help}")).1;
            assert_contains_all(example, &[&path.join(" ")]);
            run_example(example);
            continue;
        };
        let lines = commands.lines().take_while(|line| !line.is_empty());
        let names = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        let names = names.filter(|name| !["", "help"].contains(name));
        paths.extend(names.map(|name| [path.clone(), vec![name.into()]].concat()));
    }
}

#[test]
fn documented_manifests_load_and_match_schema() {
    let schema =
        jsonschema::validator_for(&TestEnvironment::new("").run_command(&["schema"]).parse_json())
            .unwrap();
    let matches_schema =
        |manifest: &str| schema.is_valid(&toml::from_str::<Value>(manifest).unwrap());
    for manifest in read_code_blocks("toml") {
        Manifest::parse(SourceFile::new("example", &manifest), Path::new("")).unwrap();
        assert!(matches_schema(&manifest), "{manifest}");
        // Other manifests refer to services and files that only the reader has.
        if manifest.contains("[[plugin]]") || manifest.contains("[[route]]") {
            let env = TestEnvironment::new(&manifest);
            env.write_file("policy.cedar", PERMIT_ALL);
            env.run_command(&["check"]).expect_status(0);
        }
    }
    assert!(
        !matches_schema("[[plugin]]\nsource = 'a.wasm'\nprioirty = 1")
            && !matches_schema("pins.new = 'frist'")
    );
}

#[test]
fn documented_policies_load_without_warnings() {
    for policy in read_code_blocks("cedar") {
        let env = TestEnvironment::with_policy("", &format!("{PERMIT_ALL}\n{policy}"));
        env.run_command(&["check", "--strict"]).expect_status(0);
    }
}

#[test]
fn no_color_disables_ansi_escapes() {
    let env = TestEnvironment::new("");
    env.set_mock_script(json!({ "tools": [create_tool_with_description("bad", INJECTION_TEXT)] }));
    for (no_color, has_color) in [("", true), ("1", false)] {
        let mut scan = env.build_command(&["scan", "bank.json"]);
        let output = scan.env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color).output().unwrap();
        assert_eq!(output.stdout.contains(&0x1b), has_color);
    }
}
