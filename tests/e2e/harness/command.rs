//! The captured output of a finished command.

use std::process::Command;

use serde_json::Value;

pub struct CommandOutput {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    pub(super) fn capture(mut command: Command) -> Self {
        let output = command.output().unwrap();
        Self {
            status: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("stdout is not JSON: {}{}", self.stdout, self.stderr))
    }

    #[track_caller]
    pub fn expect_status(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}{}", self.stdout, self.stderr);
        self
    }
}

/// Runs `command_line` in `/` with an empty environment, to show that a command printed by
/// Toolgate works wherever it is pasted.
pub fn run_shell(command_line: &str) -> CommandOutput {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", command_line]).env_clear().current_dir("/");
    CommandOutput::capture(command)
}
