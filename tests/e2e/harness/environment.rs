//! A temporary directory with a manifest, a state directory and a mock server, in which the
//! command runs.

use std::cell::OnceCell;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::PathBuf;
use std::process::{self, Child, Command};

use serde_json::Value;
use tempfile::TempDir;
use toolgate::Json;
use toolgate_tests::{get_cache_directory, get_wasm_directory};

use self::Transport::{Http, Stdio};
use super::client::Client;
use super::command::CommandOutput;
use super::http::HttpClient;
use super::postgres::Postgres;
use super::server_process::ServerProcess;
use super::wait::wait_for_value;

pub const MOCK_PROGRAM: &str = env!("CARGO_BIN_EXE_mock-server");
/// The mock server's script and its log of received messages.
pub const MOCK_ARGS: [&str; 2] = ["bank.json", "received.jsonl"];
pub const MOCK_COMMAND: [&str; 3] = [MOCK_PROGRAM, MOCK_ARGS[0], MOCK_ARGS[1]];

pub struct TestEnvironment {
    /// The transport between the client and Toolgate.
    client_transport: Transport,
    /// The transport between Toolgate and the mock server.
    server_transport: Transport,
    server: OnceCell<ServerProcess>,
    http_mock: OnceCell<HttpMock>,
    /// The manifest line that selects PostgreSQL, or an empty string for SQLite.
    store_config: String,
    directory: TempDir,
}

/// The mock server over HTTP. Dropping `_process` closes its stdin, which stops it.
struct HttpMock {
    _process: Child,
    url: String,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Transport {
    Stdio,
    Http,
}

/// Yields an environment from `create` for each combination of client and server transport.
pub fn for_each_transport_pair(
    create: impl Fn() -> TestEnvironment,
) -> impl Iterator<Item = TestEnvironment> {
    let pairs = [(Stdio, Stdio), (Stdio, Http), (Http, Stdio), (Http, Http)];
    pairs.into_iter().map(move |(client, server)| {
        eprintln!("client transport: {client:?}, server transport: {server:?}");
        create().with_transports(client, server)
    })
}

impl TestEnvironment {
    pub fn new(manifest: &str) -> Self {
        let env = Self {
            client_transport: Stdio,
            server_transport: Stdio,
            server: OnceCell::new(),
            http_mock: OnceCell::new(),
            store_config: Postgres::store_config_from_env(),
            directory: TempDir::new().unwrap(),
        };
        env.write_file("toolgate.toml", manifest);
        fs::create_dir_all(env.resolve_path("state")).unwrap();
        fs::DirBuilder::new().recursive(true).mode(0o700).create(get_cache_directory()).unwrap();
        symlink(get_cache_directory(), env.resolve_path("state/cache")).unwrap();
        symlink(get_wasm_directory().join("probe.wasm"), env.resolve_path("probe.wasm")).unwrap();
        env
    }

    /// Creates an environment whose manifest ends with a `[policy]` table that loads `policy`.
    pub fn with_policy(manifest: &str, policy: &str) -> Self {
        let env = Self::new(&format!("{manifest}\n[policy]\nfiles = [\"policy.cedar\"]"));
        env.write_file("policy.cedar", policy);
        env
    }

    pub fn with_transports(self, client_transport: Transport, server_transport: Transport) -> Self {
        Self { client_transport, server_transport, ..self }
    }

    pub fn resolve_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Replaces the file `name` atomically, because a running process may be reading it.
    pub fn write_file(&self, name: &str, contents: impl AsRef<[u8]>) {
        let contents = contents.as_ref();
        let store_config = self.store_config.as_bytes();
        let lacks_store = name == "toolgate.toml" && !contents.starts_with(store_config);
        let prefix = if lacks_store { store_config } else { &[] };
        let temp_path = self.resolve_path("write.tmp");
        fs::write(&temp_path, [prefix, contents].concat()).unwrap();
        fs::rename(temp_path, self.resolve_path(name)).unwrap();
    }

    /// Returns the contents of the file `name`, or an empty string if it does not exist.
    pub fn read_file(&self, name: &str) -> String {
        fs::read_to_string(self.resolve_path(name)).unwrap_or_default()
    }

    /// Runs `sql` directly on the store.
    pub fn execute_sql(&self, sql: &str) {
        let manifest = self.read_file("toolgate.toml");
        match manifest.strip_prefix("store.postgres = '").and_then(|rest| rest.split_once('\'')) {
            Some((connection_string, _)) => Postgres::execute_sql(connection_string, sql),
            None => {
                let connection =
                    rusqlite::Connection::open(self.resolve_path("state/toolgate.db")).unwrap();
                connection.execute_batch(sql).unwrap();
            }
        }
    }

    /// Writes the mock server's script to `bank.json`, which is also a valid catalog file.
    pub fn set_mock_script(&self, script: impl Into<Json>) -> &Self {
        self.write_file("bank.json", script.into().text());
        self
    }

    pub fn build_command(&self, arguments: &[&str]) -> Command {
        let binary = std::env::var_os("TOOLGATE_BIN");
        let mut command =
            Command::new(binary.unwrap_or(env!("CARGO_BIN_EXE_toolgate-under-test").into()));
        command.current_dir(self.directory.path()).env("NO_COLOR", "1");
        command.args(["--manifest", "toolgate.toml", "--state-dir", "state"]).args(arguments);
        command
    }

    pub fn run_command(&self, arguments: &[&str]) -> CommandOutput {
        CommandOutput::capture(self.build_command(arguments))
    }

    fn build_mock_command(&self) -> Command {
        let mut command = Command::new(MOCK_PROGRAM);
        command.args(MOCK_ARGS).current_dir(self.directory.path());
        command
    }

    /// Returns the URL of the mock server over HTTP, starting it on the first call.
    pub fn get_mock_url(&self) -> &str {
        let start_mock = || {
            let mut command = self.build_mock_command();
            command.arg("http").stdin(process::Stdio::piped()).stdout(process::Stdio::piped());
            let mut mock_process = command.spawn().unwrap();
            let stdout = BufReader::new(mock_process.stdout.take().unwrap());
            let url = stdout.lines().next().unwrap().unwrap();
            HttpMock { _process: mock_process, url }
        };
        &self.http_mock.get_or_init(start_mock).url
    }

    /// Starts `toolgate serve` with the mock server as `bank`, and `keys` appended to that entry.
    pub fn start_serve(&self, keys: &str) -> ServerProcess {
        let upstream_key = match self.server_transport {
            Stdio => format!("command = {MOCK_COMMAND:?}"),
            Http => format!("url = '{}'", self.get_mock_url()),
        };
        let manifest = self.read_file("toolgate.toml");
        self.write_file(
            "toolgate.toml",
            format!("{manifest}\n[[server]]\nname = 'bank'\n{upstream_key}\n{keys}"),
        );
        self.start_listener(&["serve", "--listen", "127.0.0.1:0"])
    }

    /// Starts `serve` or `extmcp`, and waits until it has logged its addresses.
    pub fn start_listener(&self, arguments: &[&str]) -> ServerProcess {
        let mut command = self.build_command(&["--log", "trace"]);
        command.args(arguments).args(["--admin", "127.0.0.1:0"]);
        let mut process = command
            .stderr(fs::File::create(self.resolve_path("stderr.txt")).unwrap())
            .spawn()
            .unwrap();

        let mut wait_for_address = |prefix| {
            wait_for_value(|| {
                let log = self.read_file("stderr.txt");
                assert!(process.try_wait().unwrap().is_none(), "{log}");
                find_logged_address(&log, prefix).map(String::from)
            })
        };
        let http_client = HttpClient::new(&wait_for_address("listening on "), "/mcp/bank");
        let admin_client = HttpClient::new(&wait_for_address("are at "), "/metrics");
        ServerProcess { process, http_client, admin_client }
    }

    /// Starts a client that is connected directly to the mock server.
    pub fn connect_to_mock(&self) -> Client {
        Client::spawn_stdio(self.build_mock_command(), self.resolve_path("server.txt"))
    }

    /// Waits until an audit record satisfies `predicate`, and returns all records.
    pub fn wait_for_audit_records(&self, predicate: impl Fn(&Value) -> bool) -> Vec<Value> {
        wait_for_value(|| {
            let log = self.read_file("state/audit.jsonl");
            let records: Vec<Value> = log.lines().filter_map(|line| line.parse().ok()).collect();
            records.iter().any(&predicate).then_some(records)
        })
    }

    /// Starts Toolgate as a proxy for the mock server, and returns a client that has not
    /// initialized.
    pub fn start_client(&self) -> Client {
        let mut command = self.build_command(&["--log", "trace", "run", "--name", "bank"]);
        match (self.client_transport, self.server_transport) {
            (Http, _) => {
                return Client::from_http_client(
                    self.server.get_or_init(|| self.start_serve("")).http_client.clone(),
                );
            }
            (Stdio, Stdio) => command.arg("--").args(MOCK_COMMAND),
            (Stdio, Http) => command.args(["--url", self.get_mock_url()]),
        };
        Client::spawn_stdio(command, self.resolve_path("stderr.txt"))
    }

    /// Like [`Self::start_client`], but completes the `initialize` handshake.
    pub fn connect_client(&self) -> Client {
        let mut client = self.start_client();
        client.initialize(serde_json::json!({}));
        client
    }

    /// Returns the messages with `method` that the mock server has received.
    pub fn read_received_messages(&self, method: &str) -> Vec<Value> {
        let log = self.read_file("received.jsonl");
        let messages = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        messages.filter(|message| message["method"] == method).collect()
    }
}

/// Returns the `host:port` that follows `prefix` on a complete line of `log`.
fn find_logged_address<'a>(log: &'a str, prefix: &str) -> Option<&'a str> {
    let (_, rest) = log.split_once(prefix)?;
    let (url, _) = rest.split_once('\n')?;
    url.trim_start_matches("http://").split('/').next()
}
