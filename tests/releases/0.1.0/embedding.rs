use serde_json::json;
use toolgate::{Call, Caller, Host, Kind, Listing, Refusal, Reply, State};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let host = Host::builder()
        .state(State::in_memory())
        .policy(r#"permit (principal, action, resource == Tool::"balance");"#)
        .build()
        .await?;

    let tools = ["balance", "transfer"]
        .map(|name| json!({ "name": name, "inputSchema": { "type": "object" } }));
    let catalog = host.register(Listing::new("bank").with(Kind::Tool, tools)).await?;

    let caller = Caller::from_claims(json!({ "sub": "teller" }))?;
    assert_eq!(host.list(&catalog, &caller, Kind::Tool)?.visible.len(), 1);
    let hidden = host.before(&catalog, &caller, &Call::tool("transfer", json!({}))).await;
    assert!(matches!(hidden, Err(Refusal::Hidden(_))));

    let permit = host.before(&catalog, &caller, &Call::tool("balance", json!({}))).await?;
    // Send `permit.arguments()` to the server here.
    let reply = host.after(&permit, Reply::Success(json!({ "content": [] }).into())).await?;
    println!("{}", reply.body());
    Ok(())
}
