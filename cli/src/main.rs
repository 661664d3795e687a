//! The `toolgate` command.

fn main() -> std::process::ExitCode {
    toolgate_cli::main()
}
