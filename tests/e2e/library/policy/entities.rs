//! Static entities and group claims.

use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn cedar_files_support_group_settings_and_shorthand_entities() {
    let env = TestEnvironment::new("");
    env.write_file("entities.json", r#"[{"uid": "Crew::dock", "parents": ["Duty::\"pay\""]}]"#);
    let manifest = format!(
        "[policy]\nentities = '{}'\ngroup_claim_name = 'org.crews'\ngroup_entity_type = 'Crew'",
        env.resolve_path("entities.json").display()
    );
    let policy = r#"permit (principal in Duty::"pay", action, resource);"#;
    let host = build_host_with_policy(&manifest, policy).await;
    let catalog = host.register(create_listing([create_tool("pay")])).await.unwrap();
    for (crew, visible_count) in [("dock", 1), ("yard", 0)] {
        let claims = json!({ "sub": "clerk", "org": { "crews": [crew] } });
        let caller = toolgate::Caller::from_claims(claims).unwrap();
        assert_eq!(
            host.list(&catalog, &caller, toolgate::Kind::Tool).unwrap().visible.len(),
            visible_count
        );
    }
}
