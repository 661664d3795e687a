//! The scope of a grant.

use serde_json::{Value, json};
use toolgate::pins::PinFilter;
use toolgate::{Call, Caller, Refusal};

use crate::harness::approval::*;
use crate::harness::*;

#[tokio::test]
async fn grant_is_bound_to_caller_and_definition() {
    let host = build_host_with_policy(TAGGER_MANIFEST, APPROVAL_POLICY).await;
    let old_catalog = host.register(create_listing([create_tool("pay")])).await.unwrap();
    host.register(create_listing([create_tool_with_description("pay", "New.")])).await.unwrap();
    host.pins().approve("bank", PinFilter::default()).await.unwrap();
    let new_catalog =
        host.register(create_listing([create_tool_with_description("pay", "New.")])).await.unwrap();
    let authorize_pay = async |catalog, claims: Value| {
        let caller = Caller::from_claims(claims).unwrap();
        host.before(catalog, &caller, &Call::tool("pay", json!({}))).await
    };

    let Err(Refusal::NeedsApproval(call, _)) =
        authorize_pay(&old_catalog, json!({ "sub": "a" })).await
    else {
        panic!("the call did not require approval")
    };
    host.approvals().grant(&call.id).await.unwrap().unwrap();
    assert!(authorize_pay(&old_catalog, json!({ "sub": "b" })).await.is_err());
    assert!(authorize_pay(&old_catalog, json!({ "sub": "a", "iss": "elsewhere" })).await.is_err());
    assert!(authorize_pay(&new_catalog, json!({ "sub": "a" })).await.is_err());
    let call_with_renewed_token = || authorize_pay(&old_catalog, json!({ "sub": "a", "exp": 1 }));
    let (first, second) = tokio::join!(call_with_renewed_token(), call_with_renewed_token());
    assert!(first.is_ok() != second.is_ok());
}
