//! Write a Toolgate plugin in Rust.
//!
//! Implement [`Plugin`] and the trait of each hook that you need, then list the hooks in
//! [`plugin!`]. A plugin is an ordinary value, so `cargo test` tests it natively.
//! `cargo build --release --target wasm32-wasip2` builds the `.wasm` file from a `cdylib` crate.
//!
//! ```
//! use toolgate_sdk::{Answer, Before, Call, Finding, Plugin, json};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Cap {
//!     limit: f64,
//! }
//!
//! impl Plugin for Cap {
//!     type Settings = Self;
//!     fn configure(settings: Self) -> Result<Self, String> {
//!         Ok(settings)
//!     }
//! }
//!
//! impl Before for Cap {
//!     fn before(&self, call: &Call) -> Answer {
//!         match call.arguments["amount"].as_f64() {
//!             Some(amount) if amount <= self.limit => Answer::pass(),
//!             _ => Finding::error("over-limit", "`amount` exceeds `limit`").at("/amount").into(),
//!         }
//!     }
//! }
//!
//! toolgate_sdk::plugin!(Cap: Before);
//!
//! # fn main() {
//! let cap = Cap::load(json!({ "limit": 500 })).unwrap();
//! assert!(cap.before(&Call::tool("refund", json!({ "amount": 900 }))).is_denial());
//! # }
//! ```

#[doc(hidden)]
pub mod abi;
mod document;
mod hooks;
mod input;
mod output;

pub use document::{Document, Pointer, Text};
pub use hooks::{After, Before, HookOrder, NoSettings, Plugin, Register, Review, ServerMessage};
pub use input::{Call, Capability, Kind, Message, Reply};
pub use output::{Answer, Edit, Finding, Outcome, Severity, Verdict};
pub use serde_json::{Value, json};
