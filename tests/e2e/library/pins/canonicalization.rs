//! A pin hashes a definition's JSON value: every leaf affects the hash, but formatting does not.

use proptest::prelude::*;
use serde_json::{Value, json};
use toolgate::{Json, Kind, Listing, Verdict};

use crate::harness::*;

fn generate_definition() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        "[a-z\"/\\\\\n é😀\u{200b}]{0,8}".prop_map(Value::from),
    ];
    let value = leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec(("[a-zé]{0,3}|title", inner), 0..4).prop_map(Value::from_iter),
        ]
    });
    (value.clone(), value).prop_map(|(schema, unknown)| {
        json!({ "name": "pay", "description": "Pays.", "inputSchema": schema, "x-later": unknown })
    })
}

fn collect_leaves(value: &mut Value) -> Vec<&mut Value> {
    let is_leaf = value.as_array().is_none_or(Vec::is_empty)
        && value.as_object().is_none_or(|members| members.is_empty());
    match (is_leaf, value) {
        (false, Value::Array(elements)) => elements.iter_mut().flat_map(collect_leaves).collect(),
        (false, Value::Object(members)) => members.values_mut().flat_map(collect_leaves).collect(),
        (_, leaf) => vec![leaf],
    }
}

/// Returns a value that differs minimally from `leaf`.
fn mutate_leaf(leaf: &Value) -> Value {
    match leaf {
        Value::Null => false.into(),
        Value::Bool(value) => (!value).into(),
        Value::Number(number) => (number.as_i64().unwrap() ^ 1).into(),
        Value::String(text) => format!("{text}\u{200b}").into(),
        Value::Array(_) => json!({}),
        Value::Object(_) => json!([]),
    }
}

fn serialize_randomly(value: &Value, rng: &mut fastrand::Rng) -> String {
    let whitespace = rng.choice(["", " ", "\r\n\t"]).unwrap();
    let text = match value {
        Value::Number(number) => {
            format!("{number}{}", rng.choice(["", ".0", "e0", ".000E+0"]).unwrap())
        }
        Value::String(text) if rng.bool() => {
            let units: String = text.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect();
            format!("\"{units}\"")
        }
        Value::Array(elements) => {
            let elements: Vec<_> =
                elements.iter().map(|element| serialize_randomly(element, rng)).collect();
            format!("[{}]", elements.join(","))
        }
        Value::Object(members) => {
            let serialize_member = |(key, value): (&String, _)| {
                format!(
                    "{}:{}",
                    serialize_randomly(&key.as_str().into(), rng),
                    serialize_randomly(value, rng)
                )
            };
            let mut members: Vec<_> = members.iter().map(serialize_member).collect();
            rng.shuffle(&mut members);
            format!("{{{}}}", members.join(","))
        }
        other => other.to_string(),
    };
    format!("{whitespace}{text}{whitespace}")
}

proptest! {
    #![proptest_config(create_seeded_config(200))]

    #[test]
    fn changed_leaf_is_held_and_reserialized_definition_is_allowed(tool in generate_definition(), seed: u64) {
        block_on(async {
            let host = build_host(NO_DEFAULT_PLUGINS).await;
            let get_verdict = async |text: String| {
                let listing = Listing::new("bank").with(Kind::Tool, [text.parse::<Json>().unwrap()]);
                host.register(listing).await.unwrap().report().next().unwrap().verdict()
            };
            assert_eq!(get_verdict(tool.to_string()).await, Verdict::Allow);
            for index in 0..collect_leaves(&mut tool.clone()).len() {
                let mut changed = tool.clone();
                let leaf = collect_leaves(&mut changed).swap_remove(index);
                *leaf = mutate_leaf(leaf);
                assert_eq!(get_verdict(changed.to_string()).await, Verdict::Hold, "{changed}");
            }
            let text = serialize_randomly(&tool, &mut fastrand::Rng::with_seed(seed));
            assert_eq!(get_verdict(text.clone()).await, Verdict::Allow, "{text}");
        });
    }
}
