//! Helper functions for the library API.

use serde_json::Value;
use toolgate::{
    Call, Caller, Capability, Catalog, Host, HostBuilder, Kind, LoadError, Permit, Refusal,
};

use super::postgres::Postgres;

/// Creates a builder whose store is in memory, unless the test run is set to use PostgreSQL.
pub fn create_host_builder(manifest: &str) -> Result<HostBuilder, LoadError> {
    let store_config = Postgres::store_config_from_env();
    toolgate_tests::create_host_builder(&format!("{store_config}{manifest}"))
}

pub async fn build_host(manifest: &str) -> Host {
    create_host_builder(manifest).unwrap().build().await.unwrap()
}

pub async fn build_host_with_policy(manifest: &str, policy: &str) -> Host {
    create_host_builder(manifest).unwrap().policy(policy).build().await.unwrap()
}

pub fn create_caller() -> Caller {
    Caller::named("teller")
}

pub fn find_capability<'a>(catalog: &'a Catalog, name: &str) -> &'a Capability {
    catalog.report().find(|capability| capability.name() == name).unwrap()
}

pub fn get_rule_ids(capability: &Capability) -> Vec<String> {
    capability.findings().iter().map(|finding| finding.id()).collect()
}

pub fn list_visible_names(host: &Host, catalog: &Catalog, kind: Kind) -> Vec<String> {
    let list = host.list(catalog, &create_caller(), kind).unwrap();
    list.visible.iter().map(|capability| capability.name().into()).collect()
}

pub async fn authorize_call(
    host: &Host,
    catalog: &Catalog,
    tool_name: &str,
    arguments: Value,
) -> Result<Permit, Refusal> {
    host.before(catalog, &create_caller(), &Call::tool(tool_name, arguments)).await
}
