//! The `toolgate` command: argument parsing and rendering. The crate is a library only so that the
//! end-to-end tests can link it, and has no stable API.
#![recursion_limit = "256"]

mod atomic_write;
mod commands;
mod exit_status;
mod log;
mod options;
mod report;
mod signals;
mod stdio;
mod style;
mod wrap;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Parser;

use crate::commands::{Cli, Command};
use crate::exit_status::ExitStatus;
use crate::options::Options;

/// Parses the process's arguments and runs the selected command.
pub fn main() -> ExitCode {
    let Cli { command, options } = Cli::parse();
    log::init_subscriber(options.log);
    let status = run_command(command, &options).unwrap_or_else(|error| {
        print_error(&error);
        ExitStatus::Failed
    });
    status.into()
}

fn run_command(command: Command, options: &Options) -> anyhow::Result<ExitStatus> {
    let runtime = command.build_runtime()?;
    let result = runtime.block_on(command.execute(options));
    // A blocking read of stdin cannot be cancelled, so do not wait for blocking tasks.
    runtime.shutdown_background();
    result
}

/// Prints `error` to stderr, unless it is a broken pipe, as when the output is piped to `head`.
fn print_error(error: &anyhow::Error) {
    let is_broken_pipe = error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|io_error| io_error.kind() == ErrorKind::BrokenPipe);
    if !is_broken_pipe {
        anstream::eprintln!("{} {error:#}", style::paint(style::ERROR, "error:"));
    }
}
