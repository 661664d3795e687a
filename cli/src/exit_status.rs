//! Exit statuses, which are the same for every command.

use std::process::ExitCode;

use toolgate::{Catalog, Verdict};

/// The exit status of a command. Scripts depend on the numeric values.
#[derive(Clone, Copy)]
pub enum ExitStatus {
    Clean = 0,
    DeniedOrHeld = 1,
    /// The command returned an error.
    Failed = 2,
}

impl ExitStatus {
    /// Returns `Clean` if `condition` is true, and `DeniedOrHeld` otherwise.
    pub fn from_is_clean(condition: bool) -> Self {
        if condition { Self::Clean } else { Self::DeniedOrHeld }
    }

    /// Returns `Clean` if no definition in `catalogs` is denied or held.
    pub fn from_catalogs(catalogs: &[Catalog]) -> Self {
        let mut capabilities = catalogs.iter().flat_map(Catalog::report);
        Self::from_is_clean(
            capabilities
                .all(|capability| matches!(capability.verdict(), Verdict::Allow | Verdict::Modify)),
        )
    }
}

impl From<ExitStatus> for ExitCode {
    fn from(status: ExitStatus) -> Self {
        Self::from(status as u8)
    }
}
