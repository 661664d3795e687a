//! The result of wrapping or unwrapping one server.

use std::fmt;

/// The change that was made to one server's entry.
pub enum WrapStatus {
    Wrapped,
    AlreadyWrapped,
    /// The entry was already wrapped, and its flags or program were changed.
    Updated,
    Unwrapped,
    NotWrapped,
    Unprotected(UnprotectedReason),
}

/// The reason that an entry cannot be wrapped.
pub enum UnprotectedReason {
    ArgsNotArray,
    ArgumentsInCommand,
    MissingCommandAndUrl,
    SseTransport,
    ClientOAuth,
}

impl fmt::Display for WrapStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Wrapped => f.write_str("wrapped"),
            Self::AlreadyWrapped => f.write_str("already wrapped"),
            Self::Updated => f.write_str("brought up to date"),
            Self::Unwrapped => f.write_str("unwrapped"),
            Self::NotWrapped => f.write_str("was not wrapped"),
            Self::Unprotected(reason) => write!(f, "left unprotected, because {reason}"),
        }
    }
}

impl fmt::Display for UnprotectedReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ArgsNotArray => "`args` is not an array",
            Self::ArgumentsInCommand => "`command` contains arguments; move them to `args`",
            Self::MissingCommandAndUrl => "the entry has neither `command` nor `url`",
            Self::SseTransport => "Toolgate does not support the legacy SSE transport",
            Self::ClientOAuth => {
                "the server may rely on the client's OAuth login. To wrap it, put a token in an \
                 `Authorization` header"
            }
        })
    }
}
