//! Implements the contract's exports by delegating to a plugin's traits.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::OnceLock;

use super::worlds::After::exports::toolgate::plugin::invoke_after;
use super::worlds::Before::exports::toolgate::plugin::invoke_before;
use super::worlds::HookOrder::exports::toolgate::plugin::ordering;
use super::worlds::Lifecycle::exports::toolgate::plugin::lifecycle;
use super::worlds::Register::exports::toolgate::plugin::capability;
use super::worlds::Review::exports::toolgate::plugin::catalog;
use super::worlds::ServerMessage::exports::toolgate::plugin::server_message;
use super::worlds::types;
use crate::{
    After, Before, Capability, Document, HookOrder, Outcome, Plugin, Register, Review,
    ServerMessage, Value,
};

/// The crate that a plugin is built from.
pub trait Package {
    const NAME: &str;
    const VERSION: &str;
}

/// Implements the WIT exports for plugin `P` of crate `C`.
pub struct Exported<P, C>(PhantomData<(P, C)>);

static CONFIGURED: OnceLock<Box<dyn Any + Send + Sync>> = OnceLock::new();

#[expect(clippy::expect_used, reason = "the host calls `configure` before any hook")]
fn get_configured_plugin<P: Plugin>() -> &'static P {
    CONFIGURED.get().and_then(|plugin| plugin.downcast_ref()).expect("the plugin is configured")
}

impl<P: Plugin, C: Package> lifecycle::Guest for Exported<P, C> {
    fn describe() -> lifecycle::Description {
        lifecycle::Description {
            name: C::NAME.into(),
            version: C::VERSION.into(),
            settings_schema: schemars::schema_for!(P::Settings).to_value().to_string(),
        }
    }

    fn configure(settings: String) -> Result<(), String> {
        let plugin = P::load(Value::clone(&Document::from_host(settings)))?;
        CONFIGURED.set(Box::new(plugin)).map_err(|_| "the plugin is already configured".into())
    }
}

impl<P: Register, C> capability::Guest for Exported<P, C> {
    fn register(capability: types::Capability) -> types::Answer {
        get_configured_plugin::<P>().register(&capability.into()).into()
    }
}

impl<P: Review, C> catalog::Guest for Exported<P, C> {
    fn review(capabilities: Vec<types::Capability>) -> catalog::Outcome {
        let capabilities: Vec<Capability> = capabilities.into_iter().map(Into::into).collect();
        match get_configured_plugin::<P>().review(&capabilities) {
            Outcome::Reject(finding) => catalog::Outcome::Reject(finding.into()),
            Outcome::Entries(entries) => {
                let entries = entries.into_iter().map(|(index, answer)| catalog::Entry {
                    index: index.try_into().unwrap_or(u32::MAX),
                    answer: answer.into(),
                });
                catalog::Outcome::Entries(entries.collect())
            }
        }
    }
}

impl<P: Before, C> invoke_before::Guest for Exported<P, C> {
    fn before(call: types::Call) -> types::Answer {
        get_configured_plugin::<P>().before(&call.into()).into()
    }
}

impl<P: After, C> invoke_after::Guest for Exported<P, C> {
    fn after(call: types::Call, reply: types::Reply) -> types::Answer {
        get_configured_plugin::<P>().after(&call.into(), &reply.into()).into()
    }
}

impl<P: ServerMessage, C> server_message::Guest for Exported<P, C> {
    fn on_message(message: server_message::Message) -> types::Answer {
        get_configured_plugin::<P>().on_message(&message.into()).into()
    }
}

impl<P: HookOrder, C> ordering::Guest for Exported<P, C> {
    fn needs_unedited_input() -> bool {
        get_configured_plugin::<P>().needs_unedited_input()
    }
}
