//! Admission by Cedar policy. Embedders use the `toolgate` crate instead.
//!
//! Cedar's own authorizer visits every policy and needs every argument. This crate uses only
//! Cedar's parser and expression evaluator, and decides a request in these steps:
//!
//! 1. `loader` parses the configured files into an immutable `PolicySet`, once.
//! 2. `principal` converts the caller's claims to an entity.
//! 3. `prepared_request` selects the policies in scope, through the `scope_index`.
//! 4. `argument_validation` rejects arguments that a policy and the server could read differently.
//! 5. `argument_selection` builds the parts of the arguments that the policies read.
//! 6. `evaluation` runs the conditions, building only the attributes that they reference. For a
//!    list, `partial_evaluation` determines whether any arguments could allow a call.
//!
//! [`CedarAdmission`] runs the steps, and keeps their argument-independent results in the
//! `decision_cache`.

mod admission;
mod argument_selection;
mod argument_validation;
mod attribute_usage;
mod attributes;
mod budget;
mod claims;
mod compiled_policy;
mod config;
mod decision_cache;
mod entity_store;
mod entity_types;
mod evaluation;
mod extensions;
mod groups;
mod json_index;
mod lint;
mod loader;
mod lowering;
mod number;
mod partial_evaluation;
mod policy_set;
mod prepared_request;
mod principal;
mod schema;
mod scope;
mod scope_index;
mod syntax;
#[cfg(test)]
mod tests;
mod value;
mod visibility;

pub use admission::CedarAdmission;
pub use config::PolicyConfig;
pub use lint::LintContext;
