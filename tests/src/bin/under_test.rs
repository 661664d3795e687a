//! The `toolgate` command, for the end-to-end tests.

fn main() -> std::process::ExitCode {
    toolgate_cli::main()
}
