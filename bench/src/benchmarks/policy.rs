//! Policy decisions, with Cedar's built-in authorizer as the baseline.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use toolgate::{Call, Caller, Catalog, Host, Kind};
use toolgate_tests::{
    NO_DEFAULT_PLUGINS, ReferenceAuthorizer, create_host_builder, create_listing,
};

use crate::measure::{measure_micros, print_heading, print_ratio, print_time};
use crate::workload::create_policies;

const TOOL_COUNT: usize = 1000;

struct HostFixture {
    host: Host,
    catalog: Catalog,
}

impl HostFixture {
    async fn new(policy_count: usize) -> Result<Self> {
        let builder = create_host_builder(NO_DEFAULT_PLUGINS)?;
        let host = builder.policy(&create_policies(policy_count)).build().await?;
        let properties = json!({ "amount": { "type": "number" }, "to": { "type": "string" } });
        let schema = json!({ "type": "object", "properties": properties, "required": ["amount"] });
        let create_tool = |index| json!({ "name": format!("tool_{index}"), "inputSchema": schema });
        let catalog = host.register(create_listing((0..TOOL_COUNT).map(create_tool))).await?;
        Ok(Self { host, catalog })
    }

    async fn measure_decision(&self, caller: &Caller, call: &Call) -> Result<f64> {
        measure_micros(async || Ok(self.host.before(&self.catalog, caller, call).await?)).await
    }

    fn count_visible_tools(&self, caller: &Caller) -> Result<usize> {
        Ok(self.host.list(&self.catalog, caller, Kind::Tool)?.visible.len())
    }
}

pub async fn run_benchmark() -> Result<()> {
    let small_host = HostFixture::new(10).await?;
    let large_host = HostFixture::new(1000).await?;
    let reference = ReferenceAuthorizer::new(&create_policies(1000))?;
    let arguments = json!({ "amount": 120.5, "to": "acct-000456" });
    let caller = Caller::from_claims(create_claims(0))?;

    for (tool, input) in [("tool_1", "a claim (cached)"), ("tool_0", "an argument")] {
        print_heading(&format!(
            "A decision under three policies in scope, one of which reads {input}"
        ));
        let call = Call::tool(tool, arguments.clone());
        let small_micros = small_host.measure_decision(&caller, &call).await?;
        let large_micros = large_host.measure_decision(&caller, &call).await?;
        let request =
            ReferenceAuthorizer::build_request(&create_claims(0), tool, &arguments, false)?;
        ensure!(reference.is_allowed(&request), "the reference authorizer denied `{tool}`");
        let baseline_micros = measure_micros(async || Ok(reference.is_allowed(&request))).await?;
        print_time("Toolgate, all of `Host::before`, 10 policies", small_micros);
        print_time("Toolgate, all of `Host::before`, 1,000 policies", large_micros);
        print_time("Plain Cedar, request already built, 1,000 policies", baseline_micros);
        print_ratio("Toolgate is faster by", baseline_micros / large_micros);
        print_ratio("A hundred times the policies cost", large_micros / small_micros);
    }

    print_heading("A decision under one policy, which reads an argument");
    let single_policy_host = HostFixture::new(1).await?;
    let call = Call::tool("tool_0", arguments.clone());
    print_time("Toolgate", single_policy_host.measure_decision(&caller, &call).await?);

    compare_list_filtering(&large_host, &reference, &arguments).await
}

async fn compare_list_filtering(
    fixture: &HostFixture,
    reference: &ReferenceAuthorizer,
    arguments: &Value,
) -> Result<()> {
    print_heading("Filtering 1,000 tools for a new caller, under 1,000 policies");
    let mut caller_index = 0;
    let toolgate_micros = measure_micros(async || {
        caller_index += 1;
        fixture.count_visible_tools(&Caller::from_claims(create_claims(caller_index))?)
    })
    .await?;

    let claims = create_claims(0);
    let build_request = |index| {
        ReferenceAuthorizer::build_request(&claims, &format!("tool_{index}"), arguments, false)
    };
    let requests = (0..TOOL_COUNT).map(build_request).collect::<Result<Vec<_>>>()?;
    let count_allowed = || requests.iter().filter(|request| reference.is_allowed(request)).count();
    let expected = count_allowed();
    let actual = fixture.count_visible_tools(&Caller::from_claims(claims)?)?;
    ensure!(
        actual == expected,
        "Toolgate lists {actual} tools, but the reference allows {expected}"
    );

    let baseline_micros = measure_micros(async || Ok(count_allowed())).await?;
    print_time("Toolgate", toolgate_micros);
    print_time("Plain Cedar, requests already built", baseline_micros);
    print_ratio("Toolgate is faster by", baseline_micros / toolgate_micros);
    Ok(())
}

fn create_claims(caller_index: usize) -> Value {
    json!({ "sub": format!("user-{caller_index}"), "team": "payments", "groups": ["group_2", "group_6"] })
}
