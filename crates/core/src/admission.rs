//! The trait for policy decisions.

use crate::{Caller, Capability, Decision, Json};

/// Decides which tools, prompts and resources a caller may list and call.
///
/// An admission receives only definitions that passed scanning, and every admission of a host must
/// allow a call, so adding an admission can only restrict access. Its methods run on the calling
/// task and must not block.
pub trait Admission: Send + Sync + 'static {
    /// Decides whether `caller` may see `capability`. Deny only if no arguments and no approval
    /// could allow a call: a capability that this method denies cannot be called.
    fn filter(&self, caller: &Caller, capability: &Capability) -> Decision;

    /// Decides whether `caller` may call `capability`. `arguments` is the object that will be sent.
    fn allow(&self, caller: &Caller, capability: &Capability, arguments: &Json) -> Decision;
}
