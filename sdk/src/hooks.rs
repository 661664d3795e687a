//! The traits that a plugin implements.

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Answer, Call, Capability, Message, Outcome, Reply};

/// A plugin, which takes its name and version from its crate.
pub trait Plugin: Sized + Send + Sync + 'static {
    /// The type of the `settings` table in the manifest entry. Unknown keys are rejected.
    type Settings: DeserializeOwned + JsonSchema;

    /// Builds the plugin. Runs once, and every hook starts from a snapshot taken afterwards, so do
    /// expensive setup such as compiling patterns here.
    ///
    /// # Errors
    ///
    /// Returns a message for the operator if `settings` are invalid.
    fn configure(settings: Self::Settings) -> Result<Self, String>;

    /// Builds the plugin from JSON `settings`, as the host does.
    ///
    /// # Errors
    ///
    /// Fails if `settings` has an unknown key or a value of the wrong type, or if
    /// [`Self::configure`] fails.
    fn load(settings: Value) -> Result<Self, String> {
        let mut unknown_path = None;
        let mut record_unknown =
            |path: serde_ignored::Path<'_>| unknown_path = Some(path.to_string());
        let settings = serde_ignored::Deserializer::new(settings, &mut record_unknown);
        let settings =
            serde_path_to_error::deserialize(settings).map_err(|error| error.to_string())?;
        match unknown_path {
            Some(path) => Err(format!("unknown field `{path}`")),
            None => Self::configure(settings),
        }
    }
}

/// The settings of a plugin that has none.
#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct NoSettings {}

/// Evaluates each definition when a server advertises it.
pub trait Register: Plugin {
    /// Evaluates `capability`. The host caches the answer until the definition changes. Edits apply
    /// to the definition.
    fn register(&self, capability: &Capability) -> Answer;
}

/// Evaluates all of a server's definitions together.
pub trait Review: Plugin {
    /// Runs after [`Register`], on every well-formed definition, whether denied or not.
    fn review(&self, capabilities: &[Capability]) -> Outcome;
}

/// Evaluates a tool call, prompt get or resource read before the policy does.
pub trait Before: Plugin {
    /// Evaluates `call`. Edits apply to `call.arguments`.
    fn before(&self, call: &Call) -> Answer;
}

/// Evaluates the server's response to a call.
pub trait After: Plugin {
    /// Evaluates `reply`. Edits apply to `reply.body`.
    fn after(&self, call: &Call, reply: &Reply) -> Answer;
}

/// Evaluates server text outside a call's reply, such as a sampling request or a log message.
pub trait ServerMessage: Plugin {
    /// Evaluates `message`. Edits apply to `message.params`, and a denial withholds the message.
    fn on_message(&self, message: &Message) -> Answer;
}

/// Declares a plugin's requirements on the order of hooks.
pub trait HookOrder: Plugin {
    /// Returns whether [`After`] and [`ServerMessage`] must see a server's text before any other
    /// plugin edits it, whatever the priorities. The hook runs again at its own priority if the
    /// text has been edited since, so it must accept its own output.
    fn needs_unedited_input(&self) -> bool;
}
