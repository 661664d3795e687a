//! Registration of definitions on which a plugin fails.

use toolgate::{Catalog, Kind};

use crate::harness::*;

fn count_skipped_definitions(catalog: &Catalog) -> usize {
    let findings = catalog.report().flat_map(|capability| capability.findings());
    findings.filter(|finding| finding.message.contains("a later scan retries")).count()
}

#[tokio::test]
async fn hanging_definitions_exhaust_budget_and_do_not_hide_other_tools() {
    let host = build_host(&format_probe_manifest("")).await;
    let hanging = (0..200).map(|index| create_tool(&format!("SLEEP-{index}")));
    let tools = [create_tool("first")].into_iter().chain(hanging).chain([create_tool("last")]);
    let catalog = host.register(create_listing(tools)).await.unwrap();
    assert_eq!(list_visible_names(&host, &catalog, Kind::Tool), ["first", "last"]);
    assert!(count_skipped_definitions(&catalog) >= 190);

    let retried = host.update(&catalog, catalog.listing().clone()).await.unwrap();
    assert_eq!(list_visible_names(&host, &retried, Kind::Tool), ["first", "last"]);
    assert!(count_skipped_definitions(&retried) >= 189);
}
