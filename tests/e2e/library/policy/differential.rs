//! Differential tests of generated policies, callers and arguments against Cedar's own authorizer.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};
use toolgate::{Call, Caller, Effect, Kind, LoadError};
use toolgate_tests::ReferenceAuthorizer;

use crate::harness::*;

const TOOLS: [&str; 3] = ["pay", "read", "ship"];

const PRINCIPALS: &[&str] = &[
    "principal",
    "principal",
    r#"principal == Client::"a""#,
    r#"principal in THVGroup::"dock""#,
    r#"principal is Client in THVGroup::"yard""#,
    "principal is THVGroup",
];
const ACTIONS: &[&str] = &[
    "action",
    "action",
    r#"action == Action::"call_tool""#,
    r#"action in [Action::"get_prompt", Action::"call_tool"]"#,
    r#"action == Action::"get_prompt""#,
];
const RESOURCES: &[&str] = &[
    "resource",
    "resource",
    r#"resource == Tool::"pay""#,
    r#"resource in Tool::"read""#,
    r#"resource in MCP::"bank""#,
    r#"resource is Tool in MCP::"other""#,
];
/// Conditions that read no arguments. Some fail to evaluate for some callers.
const STATIC_CONDITIONS: &[&str] = &[
    "true",
    "false",
    r#"principal in THVGroup::"yard""#,
    "principal has claim_level",
    r#"principal.claim_level.greaterThan(decimal("1.0"))"#,
    r#"context.claim_sub == "b""#,
    r#"resource.name like "*a*""#,
    r#"resource == Tool::"ship""#,
];
const CALL_CONDITIONS: &[&str] = &[
    "context.approved",
    "context has arg_amount",
    "context.args has city",
    "context has args.route.stop",
    "resource has arg_route_present",
    r#"context.arg_amount.lessThan(decimal("500.0"))"#,
    r#"context.args.city == "Oslo""#,
    "resource.arg_city == principal.claim_sub",
    "context.args.amount.lessThan(principal.claim_level)",
    r#"context.args == { city: "Oslo" }"#,
    r#"{ all: context }.all has arg_city"#,
];

fn generate_policies(atoms: Vec<&'static str>) -> impl Strategy<Value = String> {
    let condition = select(atoms).prop_map(String::from).prop_recursive(3, 8, 3, |inner| {
        (0..4, [inner.clone(), inner.clone(), inner]).prop_map(|(form, [a, b, c])| match form {
            0 => format!("({a} && {b})"),
            1 => format!("({a} || {b})"),
            2 => format!("!({a})"),
            _ => format!("(if {a} then {b} else {c})"),
        })
    });
    let clause = (select(&["when", "unless"][..]), condition);
    let policy = (
        select(&["permit", "permit", "forbid"][..]),
        [PRINCIPALS, ACTIONS, RESOURCES].map(select),
        prop::collection::vec(
            clause.prop_map(|(keyword, condition)| format!("{keyword} {{ {condition} }}")),
            0..3,
        ),
    );
    let text = policy.prop_map(|(effect, scope, clauses)| {
        format!("{effect} ({}) {};\n", scope.join(", "), clauses.join(" "))
    });
    prop::collection::vec(text, 1..7).prop_map(|policies| policies.concat())
}

fn generate_claims() -> impl Strategy<Value = Value> {
    let groups = subsequence(&["dock", "yard"][..], 0..=2);
    (select(&["a", "b"][..]), groups, select(&[None, Some(1), Some(900)][..]))
        .prop_map(|(sub, groups, level)| json!({ "sub": sub, "groups": groups, "level": level }))
}

fn generate_arguments() -> impl Strategy<Value = Value> {
    let members = vec![
        ("amount", json!(19.99)),
        ("amount", json!(500)),
        ("city", json!("Oslo")),
        ("city", json!("a")),
        ("route", json!({ "stop": true })),
        ("route", json!([])),
    ];
    subsequence(members, 0..4).prop_map(Value::from_iter)
}

/// Removes each `forbid` that can never match, since it would fail the load. `policy` has one
/// statement on each line.
async fn remove_ineffective_forbids(policy: &str) -> String {
    let mut statements = policy.lines().collect::<Vec<_>>();
    // The policy set must not become empty.
    statements.push("permit (principal, action, resource) when { false };");
    loop {
        let text = statements.join("\n");
        let builder = create_host_builder(NO_DEFAULT_PLUGINS).unwrap().policy(&text);
        let error = match builder.build().await {
            Ok(_) => return text,
            Err(LoadError::Policy(error)) => error,
            Err(error) => panic!("{error}"),
        };
        assert!(error.message().contains("ineffective `forbid`"), "{error}");
        let (_, line_number) = error.location().unwrap();
        assert!(statements.remove(line_number - 1).starts_with("forbid"));
    }
}

/// Returns the outcome for each of `TOOLS`, and asserts that every decision matches the reference.
fn evaluate_tools(policy: &str, claims: &Value, calls: &[Value]) -> Vec<ToolOutcome> {
    block_on(async {
        let policy = &remove_ineffective_forbids(policy).await;
        let host = build_host_with_policy(NO_DEFAULT_PLUGINS, policy).await;
        let catalog = host.register(create_listing(TOOLS.map(create_tool))).await.unwrap();
        let caller = Caller::from_claims(claims.clone()).unwrap();
        let list = host.list(&catalog, &caller, Kind::Tool).unwrap();
        let reference = ReferenceAuthorizer::new(policy).unwrap();

        let mut outcomes = Vec::new();
        for name in TOOLS {
            let mut effects = Vec::new();
            for arguments in calls {
                let is_allowed = |approved| {
                    let request =
                        ReferenceAuthorizer::build_request(claims, name, arguments, approved);
                    reference.is_allowed(&request.unwrap())
                };
                let expected = match (is_allowed(false), is_allowed(true)) {
                    (true, _) => Effect::Allow,
                    (false, true) => Effect::Approval,
                    (false, false) => Effect::Deny,
                };
                let call = Call::tool(name, arguments.clone());
                let explanation = host.explain(&catalog, &caller, &call).await;
                assert_eq!(
                    explanation.effect, expected,
                    "{name} {arguments}: {}",
                    explanation.reason
                );
                let is_permitted = host.before(&catalog, &caller, &call).await.is_ok();
                assert_eq!(is_permitted, expected == Effect::Allow);
                effects.push(expected);
            }
            let is_listed = list.visible.iter().any(|capability| capability.name() == name);
            outcomes.push(ToolOutcome { is_listed, effects });
        }
        outcomes
    })
}

struct ToolOutcome {
    is_listed: bool,
    /// The effect of each generated call.
    effects: Vec<Effect>,
}

proptest! {
    #![proptest_config(create_seeded_config(300))]

    #[test]
    fn decisions_match_reference_and_hidden_tool_is_not_callable(
        policy in generate_policies([STATIC_CONDITIONS, CALL_CONDITIONS].concat()),
        claims in generate_claims(),
        calls in prop::collection::vec(generate_arguments(), 3),
    ) {
        for ToolOutcome { is_listed, effects } in evaluate_tools(&policy, &claims, &calls) {
            prop_assert!(is_listed || effects.iter().all(|effect| *effect == Effect::Deny));
        }
    }

    #[test]
    fn listed_tool_is_callable_if_no_policy_reads_arguments_or_approval(
        policy in generate_policies(STATIC_CONDITIONS.to_vec()),
        claims in generate_claims(),
        call in generate_arguments(),
    ) {
        for ToolOutcome { is_listed, effects } in evaluate_tools(&policy, &claims, &[call]) {
            prop_assert_eq!(is_listed, effects == [Effect::Allow]);
        }
    }
}
