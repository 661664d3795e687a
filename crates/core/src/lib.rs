//! The data types that every Toolgate crate shares. Embedders use the `toolgate` crate instead.

mod admission;
mod call;
mod caller;
mod capability;
mod decision;
mod diagnostic;
mod digest;
mod directory;
pub mod escape;
mod finding;
mod glob;
pub mod json;
mod kind;
mod limits;
mod mode;
#[cfg(feature = "schema")]
pub mod schema;
mod secret;
pub mod server_name;
pub mod uri;
mod verdict;

pub use admission::Admission;
pub use call::{Call, Reply};
pub use caller::Caller;
pub use capability::{Capability, CapabilityBuilder, Hints, HookEffects, parse_definition};
pub use decision::{Decision, Effect};
pub use diagnostic::{Diagnostic, SourceFile};
pub use digest::{Digest, ParseDigestError};
pub use directory::create_private_directory;
pub use escape::Escaped;
pub use finding::{Finding, Severity};
pub use glob::Glob;
pub use json::{Json, JsonError, JsonObject};
pub use kind::Kind;
pub use limits::{Limits, deserialize_size};
pub use mode::{Mode, PinScope};
pub use secret::Secret;
pub use verdict::Verdict;
