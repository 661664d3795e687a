//! Detection of packages and images that a server's command fetches without an exact version.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// Matches an exact version, an image digest, a commit hash or a local path.
#[expect(clippy::expect_used, reason = "the pattern is a constant")]
static EXACT_VERSION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"@v?\d+\.\d+\.\d|==\d|:v?\d|@sha256:|[@#][0-9a-f]{40}|^[./~]")
        .expect("the pattern is valid")
});

/// Flags of package runners and Docker that consume the next argument.
const FLAGS_WITH_VALUE: [&str; 12] = [
    "-e",
    "--env",
    "--env-file",
    "-v",
    "--volume",
    "--mount",
    "--name",
    "--network",
    "-w",
    "--python",
    "--with",
    "--registry",
];

/// Returns the package or image that `command_line` runs, if its version is not exact.
pub(super) fn find_floating_package(command_line: &[String]) -> Option<&str> {
    let (program, arguments) = command_line.split_first()?;
    let arguments = match Path::new(program).file_stem()?.to_str()? {
        "npx" | "bunx" | "uvx" => arguments,
        "docker" | "podman" | "pipx" | "pnpm" | "yarn" => match arguments {
            [subcommand, arguments @ ..] if subcommand == "run" || subcommand == "dlx" => arguments,
            _ => return None,
        },
        _ => return None,
    };
    let previous_arguments = std::iter::once(program).chain(arguments);
    let (package, _) = arguments.iter().zip(previous_arguments).find(|(argument, previous)| {
        !argument.starts_with('-') && !FLAGS_WITH_VALUE.contains(&previous.as_str())
    })?;
    (!EXACT_VERSION.is_match(package)).then_some(package)
}
