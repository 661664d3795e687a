//! The `tracing` spans that an embedder receives.

use serde_json::json;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::harness::*;

#[test]
fn emits_span_for_each_pipeline_step() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt()
        .with_span_events(FmtSpan::CLOSE)
        .with_writer(file.reopen().unwrap());
    // A thread-local subscriber would race with other tests on the global callsite interest cache.
    tracing::subscriber::set_global_default(subscriber.finish()).unwrap();
    block_on(async {
        let host = build_host(NO_DEFAULT_PLUGINS).await;
        let catalog = host
            .register(create_listing([create_tool("pay")]).with_server("traced"))
            .await
            .unwrap();
        list_visible_names(&host, &catalog, toolgate::Kind::Tool);
        drop(authorize_call(&host, &catalog, "pay", json!({ "note": "s3cret" })).await);
    });
    let output = std::fs::read_to_string(&file).unwrap();
    assert_contains_all(
        &output,
        &[
            r#"register{server="traced""#,
            r#"list{server="traced""#,
            r#"name="pay" verdict="allow""#,
        ],
    );
    assert!(!output.contains("s3cret"));
}
