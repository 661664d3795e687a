//! Policy errors at load, and the warnings of `toolgate check`.

use serde_json::json;

use crate::harness::*;

fn format_forbid_policy(condition: &str) -> String {
    format!(
        "permit (principal, action, resource);\nforbid (principal, action, resource) when {{ {condition} }};"
    )
}

fn format_permit_policy(condition: &str) -> String {
    format!("permit (principal, action, resource) when {{ {condition} }};")
}

#[test]
fn rejects_invalid_condition_and_suggests_fix() {
    for (condition, expected_fix) in [
        ("context.arg_n < 20", r#"context.arg_n.lessThan(decimal("20.0"))"#),
        ("context.args.n > -5", r#"context.args.n.greaterThan(decimal("-5.0"))"#),
        ("20 >= resource.arg_n", r#"resource.arg_n.lessThanOrEqual(decimal("20.0"))"#),
        ("principal.claim_n >= 2", r#"principal.claim_n.greaterThanOrEqual(decimal("2.0"))"#),
        ("context.args.n == 13", r#"decimal("13.0")"#),
        ("context.args.n == 10 * 1000", r#"decimal("10000.0")"#),
        ("resource has distructiveHint", "`destructiveHint`?"),
        (&"(".repeat(5000), "split it up"),
        (&"true || ".repeat(20_000), "split it up"),
        ("context.args.a.b != 13", r#"decimal("13.0")"#),
        ("[1, 2].contains(context.arg_n)", r#"decimal("1.0")"#),
        ("principal.claim_bays.containsAny([7])", r#"decimal("7.0")"#),
        ("context.arg_n.lessThan(20)", r#"decimal("20.0")"#),
    ] {
        let output =
            TestEnvironment::with_policy(NO_DEFAULT_PLUGINS, &format_forbid_policy(condition))
                .run_command(&["check"]);
        assert_contains_all(&output.expect_status(2).stderr, &["policy.cedar:2", expected_fix]);
    }
}

#[test]
fn rejects_toolhive_file_that_would_drop_rules() {
    let permit = "permit(principal, action, resource);";
    for (cedar, expected_parts) in [
        (
            json!({ "policies": [permit], "group_claim": "x" }),
            ["group_claim", "`group_claim_name`?"],
        ),
        (
            json!({ "policies": [format!("{permit} {permit}")] }),
            ["several statements", "(policy0)"],
        ),
        (json!({ "policies": [permit, "permit(principal"] }), ["unexpected end", "(policy1)"]),
        (json!({ "policies": [] }), ["contains no policies", "add one"]),
        (json!({ "policies": [permit], "entities_json": "[{}]" }), ["`uid`", "(entities_json)"]),
    ] {
        for file in ["authz.json", "authz.yml"] {
            let env =
                TestEnvironment::new(&format!("{NO_DEFAULT_PLUGINS}[policy]\ntoolhive = '{file}'"));
            env.write_file(
                file,
                json!({ "version": "1", "type": "cedarv1", "cedar": cedar }).to_string(),
            );
            assert_contains_all(
                &env.run_command(&["check"]).expect_status(2).stderr,
                &expected_parts,
            );
        }
    }
}

/// Extra arguments of `check`.
const WITH_CATALOG: &[&str] = &["--catalog", "bank.json"];
const WITHOUT_CATALOG: &[&str] = &[];

fn run_check(policy: &str, catalog_args: &[&str]) -> String {
    let routes = "[[route]]\ntool = 'pay'\non_register.tags = ['routed']";
    let env = TestEnvironment::with_policy(routes, policy);
    let properties = json!({
        "amount": { "type": "number" }, "city": { "type": "string" }, "stops": { "type": "array" },
    });
    let schema = json!({ "properties": properties, "required": ["amount"] });
    env.set_mock_script(json!({ "tools": [{ "name": "pay", "inputSchema": schema }] }));
    let output = env.run_command(&[&["check"], catalog_args].concat()).expect_status(0).stdout;
    let strict = env.run_command(&[&["check", "--strict"], catalog_args].concat());
    assert_eq!(strict.status == 1, output.contains("warning"));
    output
}

#[test]
fn warns_about_policies_that_can_fail_or_never_apply() {
    for (policy, catalog_args, warning) in [
        (
            format_forbid_policy(r#"principal.claim_team == "a""#),
            WITHOUT_CATALOG,
            "`principal has claim_team`",
        ),
        (
            format_forbid_policy("resource.destructiveHint"),
            WITHOUT_CATALOG,
            "`resource has destructiveHint`",
        ),
        (
            format_forbid_policy("context.args has a || context.args.a"),
            WITHOUT_CATALOG,
            "`context.args has a`",
        ),
        (
            format_permit_policy("resource has distructiveHint"),
            WITHOUT_CATALOG,
            "`destructiveHint`?",
        ),
        (format_permit_policy("resource.hints.readonly"), WITHOUT_CATALOG, "`read_only`?"),
        (format_permit_policy(r#"action == Action::"call_tol""#), WITHOUT_CATALOG, "`call_tool`?"),
        (format_permit_policy(r#"resource == Tools::"pay""#), WITHOUT_CATALOG, "`Tool`?"),
        (
            format_forbid_policy("context has arg_n && context.arg_n + 1 == 2"),
            WITHOUT_CATALOG,
            "used as integer",
        ),
        (format_permit_policy(r#"context.approved == "true""#), WITHOUT_CATALOG, "of type boolean"),
        (format_permit_policy(r#"principal == "clerk""#), WITHOUT_CATALOG, "of type entity"),
        (
            format_forbid_policy(r#"decimal("5").lessThan(decimal("6.0"))"#),
            WITHOUT_CATALOG,
            "always fails",
        ),
        (
            r#"permit (principal, action == Action::"get_prompt", resource == Tool::"pay");"#
                .into(),
            WITHOUT_CATALOG,
            "never applies",
        ),
        (format_forbid_policy(r#"resource == Tool::"pey""#), WITH_CATALOG, "is in no catalog"),
        (format_forbid_policy(r#"resource in MCP::"bankk""#), WITH_CATALOG, "neither the manifest"),
        (format_forbid_policy(r#"resource.tags.contains("routd")"#), WITH_CATALOG, "`routed`?"),
        (
            format_forbid_policy(r#"resource.tags.contains("risk:hihg")"#),
            WITH_CATALOG,
            "`risk:high`?",
        ),
        (format_forbid_policy(r#"resource.name == "payy""#), WITH_CATALOG, "`pay`?"),
        (format_forbid_policy("context has arg_amuont"), WITH_CATALOG, "`amount`?"),
        (format_forbid_policy("context has arg_stops"), WITH_CATALOG, "`context.args.stops`"),
        (
            format_forbid_policy(r#"context.args.amount == "5""#),
            WITH_CATALOG,
            "of type number, and is used as string",
        ),
        (format_forbid_policy(r#"context.arg_amount like "5*""#), WITH_CATALOG, "of type number"),
        (
            r#"permit (principal, action, resource) when { resource.tags.contains("risk:low") };"#
                .into(),
            WITHOUT_CATALOG,
            "plugin's tag",
        ),
    ] {
        assert_contains_all(&run_check(&policy, catalog_args), &["warning: ", warning]);
    }
}

#[test]
fn valid_policy_has_no_warnings() {
    let policy = r#"
        permit (principal in THVGroup::"dock", action == Action::"call_tool", resource == Tool::"pay")
        when { resource.tags.contains("routed") && principal.claim_sub != "" }
        when { context.args.amount.lessThan(decimal("5.0")) && !resource.hints.destructive }
        unless { context has args.city && context.args.city == "Oslo" }
        unless { !(principal has claim_team) || principal.claim_team == "night" };
        permit (principal, action == Action::"read_resource", resource) when { resource.uri like "x://*" };
        forbid (principal, action, resource) when { resource.tags.contains("risk:executes") }
        unless { context.approved || context has arg_stops_present };"#;
    let output = run_check(policy, WITH_CATALOG);
    assert!(!output.contains("warning"), "{output}");
}
