//! The hooks that a plugin can export.

use std::fmt;

/// A stage of the pipeline at which the host calls a plugin.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Hook {
    /// Called for each definition.
    Register,
    /// Called once for a server's complete catalog.
    Review,
    /// Called before each call is forwarded.
    Before,
    /// Called with the response to each call.
    After,
    /// Called with each message from a server that is not the response to a call.
    ServerMessage,
}

impl Hook {
    /// Every hook, in pipeline order.
    pub const ALL: [Self; 5] =
        [Self::Register, Self::Review, Self::Before, Self::After, Self::ServerMessage];

    /// Returns the name of the WIT interface that declares the hook.
    pub(crate) const fn interface_name(self) -> &'static str {
        match self {
            Self::Register => "capability",
            Self::Review => "catalog",
            Self::Before => "invoke-before",
            Self::After => "invoke-after",
            Self::ServerMessage => "server-message",
        }
    }

    pub(crate) const fn function_name(self) -> &'static str {
        match self {
            Self::Register => "register",
            Self::Review => "review",
            Self::Before => "before",
            Self::After => "after",
            Self::ServerMessage => "on-message",
        }
    }
}

impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::ServerMessage => self.interface_name(),
            _ => self.function_name(),
        })
    }
}
