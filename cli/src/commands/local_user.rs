//! The default caller of `run`, `serve` and `explain`.

use toolgate::Caller;

/// Returns a caller whose `sub` is the local user's name, or the numeric user id if there is no
/// name, as is common in containers.
pub fn get_local_caller() -> Caller {
    let name = whoami::username();
    Caller::named(&name.unwrap_or_else(|_| rustix::process::geteuid().as_raw().to_string()))
}
