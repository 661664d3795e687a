//! One plugin call in a new instance, with Extism as the baseline.

use anyhow::{Context, Result};
use serde_json::json;
use toolgate::{Call, Caller, Catalog, Host};
use toolgate_tests::{NO_DEFAULT_PLUGINS, create_host_builder, create_listing, create_tool};

use crate::extism::Extism;
use crate::measure::{measure_micros, print_heading, print_ratio, print_time};
use crate::workload::INVOKE_PLUGIN;

struct HostFixture {
    host: Host,
    catalog: Catalog,
}

impl HostFixture {
    async fn new(plugin_entries: &str) -> Result<Self> {
        let manifest = format!("{NO_DEFAULT_PLUGINS}{plugin_entries}");
        let host = create_host_builder(&manifest)?.build().await?;
        let catalog = host.register(create_listing([create_tool("transfer")])).await?;
        Ok(Self { host, catalog })
    }

    async fn measure_call(&self, subject: &str, call: &Call) -> Result<f64> {
        let caller = Caller::named(subject);
        measure_micros(async || Ok(self.host.before(&self.catalog, &caller, call).await?)).await
    }
}

pub async fn run_benchmark() -> Result<()> {
    let arguments = json!({
        "amount": 120.5, "currency": "EUR", "from": "acct-000123", "to": "acct-000456",
        "memo": "invoice 2291, second half", "urgent": false,
    });
    let arguments_text = arguments.to_string();
    print_heading(&format!(
        "A plugin call in a fresh instance, parsing {} bytes",
        arguments_text.len()
    ));

    let call = Call::tool("transfer", arguments);
    let without_plugin = HostFixture::new("").await?;
    let with_plugin = HostFixture::new(INVOKE_PLUGIN).await?;
    let toolgate_micros = with_plugin.measure_call("teller", &call).await?;
    print_time("Toolgate, all of `Host::before`", toolgate_micros);
    let host_micros = without_plugin.measure_call("teller", &call).await?;
    print_time("Of which the plugin", toolgate_micros - host_micros);

    let second_host = HostFixture::new(INVOKE_PLUGIN).await?;
    let shared_throughput = measure_throughput([&with_plugin, &with_plugin], &call)?;
    print_ratio("Throughput of two threads, relative to one", toolgate_micros * shared_throughput);
    let separate_throughput = measure_throughput([&with_plugin, &second_host], &call)?;
    print_ratio("  With a host each", toolgate_micros * separate_throughput);

    let extism = Extism::load()?;
    let extism_micros = measure_micros(async || extism.call_new_instance(&arguments_text)).await?;
    print_time("Extism, from a compiled plugin", extism_micros);
    print_ratio("Toolgate is faster by", extism_micros / toolgate_micros);
    Ok(())
}

/// Returns the total calls per microsecond, with one thread and one caller for each of `fixtures`.
fn measure_throughput(fixtures: [&HostFixture; 2], call: &Call) -> Result<f64> {
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for (fixture, subject) in fixtures.into_iter().zip(["one", "other"]) {
            threads.push(scope.spawn(move || {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
                runtime.block_on(fixture.measure_call(subject, call))
            }));
        }
        let mut throughput = 0.0;
        for thread in threads {
            throughput += 1.0 / thread.join().ok().context("a measurement thread panicked")??;
        }
        Ok(throughput)
    })
}
