//! A temporary PostgreSQL server that listens on a Unix socket.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use super::wait::wait_until;

/// Names the socket directory of a server that every test in the process uses instead of SQLite.
const SERVER_VARIABLE: &str = "TOOLGATE_TEST_POSTGRES";
const NOBODY_UID: u32 = 65534;

pub struct Postgres {
    process: Option<Child>,
    directory: TempDir,
}

impl Postgres {
    pub fn new() -> Self {
        let mut server = Self { process: None, directory: TempDir::new().unwrap() };
        if geteuid().is_root() {
            std::os::unix::fs::chown(&server.directory, Some(NOBODY_UID), None).unwrap();
        }
        let arguments = ["-N", "-A", "trust", "-U", "test", "-E", "UTF8", "--no-locale", "."];
        assert_succeeds(server.build_command("initdb").args(arguments));
        server.start();
        server
    }

    /// Builds a command for the program `name`. PostgreSQL rejects root, so root runs it as `nobody`.
    fn build_command(&self, name: &str) -> Command {
        let mut command = Command::new(find_program(name));
        if geteuid().is_root() {
            command.uid(NOBODY_UID).gid(NOBODY_UID);
        }
        command.current_dir(&self.directory);
        command
    }

    pub fn start(&mut self) {
        let directory = self.directory.path();
        let mut command = self.build_command("postgres");
        command.args(["-D", ".", "-F", "-h", "", "-k"]).arg(directory);
        self.process =
            Some(command.stderr(File::create(directory.join("log")).unwrap()).spawn().unwrap());
        let mut readiness_check =
            build_psql_command(&format_connection_string(directory, "postgres"), "SELECT");
        wait_until(|| readiness_check.output().unwrap().status.success());
    }

    /// Stops the server without a shutdown checkpoint, as a crash would.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            kill_process(Pid::from_child(&process), Signal::QUIT).unwrap();
            process.wait().unwrap();
        }
    }

    /// Creates a database, and returns the manifest line that selects it.
    pub fn create_database(&self) -> String {
        create_database(self.directory.path())
    }

    pub fn execute_sql(connection_string: &str, sql: &str) {
        assert_succeeds(
            build_psql_command(connection_string, sql).env("PGOPTIONS", "-c search_path=toolgate"),
        );
    }

    /// Makes the tests that `command` runs use this server for their stores.
    pub fn set_server_variable(&self, command: &mut Command) {
        command.env(SERVER_VARIABLE, self.directory.path());
    }

    /// Creates a database on the server in [`SERVER_VARIABLE`], and returns the manifest line that
    /// selects it. Returns an empty string if the variable is unset.
    pub fn store_config_from_env() -> String {
        std::env::var_os(SERVER_VARIABLE)
            .map_or_default(|directory| create_database(directory.as_ref()))
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

fn create_database(directory: &Path) -> String {
    let name = format!("d{:x}", fastrand::u64(..));
    Postgres::execute_sql(
        &format_connection_string(directory, "postgres"),
        &format!("CREATE DATABASE {name}"),
    );
    format!("store.postgres = '{}'\n", format_connection_string(directory, &name))
}

fn format_connection_string(directory: &Path, database_name: &str) -> String {
    format!("host={} user=test dbname={database_name}", directory.display())
}

fn build_psql_command(connection_string: &str, sql: &str) -> Command {
    let mut command = Command::new(find_program("psql"));
    command.args(["-X", "-c", sql, connection_string]);
    command
}

/// Returns the path of the program `name`. Debian installs it outside `PATH`.
fn find_program(name: &str) -> PathBuf {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let directories = versions.map(|version| version.path().join("bin"));
    directories.filter(|bin| bin.join("initdb").exists()).max().unwrap_or_default().join(name)
}

fn assert_succeeds(command: &mut Command) {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {command:?}; install PostgreSQL: {error}"));
    assert!(output.status.success(), "{command:?}: {output:?}");
}
