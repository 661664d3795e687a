//! Fuzzes argument validation and policy evaluation. The input is a tool's `inputSchema`, a tab,
//! and the arguments of a call.
#![no_main]

use std::sync::LazyLock;

use toolgate_cedar::{CedarAdmission, PolicyConfig};
use toolgate_core::{
    Admission, Caller, CapabilityBuilder, Effect, Json, JsonObject, Kind, Limits, SourceFile,
};

const POLICY: &str = r#"
    permit (principal, action, resource);
    forbid (principal, action, resource) when { context.args has n && context.args.n.greaterThan(decimal("5.0")) };
    forbid (principal, action, resource) when { context.args has s && context.args.s like "*a*b*" };
    forbid (principal, action, resource) when { context.args has l && context.args.l.contains("x") };
    forbid (principal, action, resource) when { context.args has o && context.args.o has k && context.args.o.k == true };
    forbid (principal, action, resource) when { context has arg_t && context.arg_t == "x" };
"#;

static ADMISSION: LazyLock<CedarAdmission> = LazyLock::new(|| {
    let mut config = PolicyConfig::default();
    config.sources.push(SourceFile::new("fuzz", POLICY));
    CedarAdmission::load(&config).expect("the policy is valid")
});

libfuzzer_sys::fuzz_target!(|input: &str| {
    let Some((schema, arguments)) = input.split_once('\t') else { return };
    let (Ok(schema), Ok(arguments)) = (schema.parse::<Json>(), arguments.parse::<Json>()) else {
        return;
    };
    let limits = Limits::default();
    let definition =
        JsonObject::default().with("name", Json::string("pay")).with("inputSchema", schema);
    let tool =
        CapabilityBuilder::parse(&"bank".into(), Kind::Tool, &definition.into(), &limits).build();
    if !tool.is_well_formed() || !arguments.is_object() || arguments.check(limits.depth).is_err() {
        return;
    }
    let effect = ADMISSION.allow(&Caller::named("teller"), &tool, &arguments).effect();
    if arguments.string_at("/t").as_deref() == Some("x") {
        assert_eq!(effect, Effect::Deny, "a forbidden argument is allowed");
    }
});
