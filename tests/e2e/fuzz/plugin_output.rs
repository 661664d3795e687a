//! Fuzzes plugin output at the level of the bytes in guest memory.

use serde_json::{Value, json};
use toolgate::manifest::Grant;

use super::{JSON_FRAGMENTS, Mutator, scale_iteration_count};
use crate::harness::*;

/// Guest code that decodes the argument `a`, two letters per byte, into the hook's return area.
const COPY_ARGUMENT_TO_OUTPUT: &str = "
    (local.set 0 (i32.const 64))
    (loop
      (i32.store8 (local.get 0) (i32.or
        (i32.shl (i32.load8_u offset=6 (local.get 9)) (i32.const 4))
        (i32.and (i32.load8_u offset=7 (local.get 9)) (i32.const 15))))
      (local.set 0 (i32.add (local.get 0) (i32.const 1)))
      (local.set 9 (i32.add (local.get 9) (i32.const 2)))
      (br_if 0 (i32.ne (i32.load8_u offset=6 (local.get 9)) (i32.const 34))))";
const DENY_DISCRIMINANT: u8 = 2;

/// Encodes a hook result with one edit, one tag and one finding in the canonical ABI, then
/// corrupts up to two words.
fn generate_output(mutator: &mut Mutator) -> Vec<u8> {
    let mut strings = Vec::new();
    let [pointer, value, tag, rule, message] = [(); 5].map(|()| {
        let start = 160 + strings.len();
        let text = mutator.generate_input();
        strings.extend(text.bytes().take(100));
        [start, text.len().min(100)]
    });
    let rng = &mut mutator.rng;
    let head = [rng.usize(..3), 92, 1, 112, 1, 120, 1];
    let edit = [&pointer[..], &[rng.usize(..2)], &value].concat();
    let severity = [rng.usize(..3)];
    let mut words =
        [&head[..], &edit, &tag, &rule, &severity, &pointer, &message, &[1], &message].concat();
    for _ in 0..rng.usize(..4).saturating_sub(1) {
        let index = rng.usize(..words.len());
        words[index] =
            rng.choice([0, 1, 3, 65, 5000, 65_535, 65_536, 1 << 31, 0xffff_ffff]).unwrap();
    }
    words.into_iter().flat_map(|word| (word as u32).to_le_bytes()).chain(strings).collect()
}

#[tokio::test]
async fn mutated_output_cannot_edit_without_grant_or_affect_next_call() {
    let seeds =
        ["/b", "/b/0", "/b/-", "/c", "", "7", "[1]", r#"{"a":1,"c":{"d":[]}}"#, "rule", "7"];
    for grants in [vec![], vec![Grant::Modify]] {
        let mut entry = build_raw_guest("BEFORE", COPY_ARGUMENT_TO_OUTPUT);
        entry.grants.clone_from(&grants);
        let host =
            create_host_builder(NO_DEFAULT_PLUGINS).unwrap().plugin(entry).build().await.unwrap();
        let catalog = host.register(create_listing([create_tool("pay")])).await.unwrap();
        let mut mutator = Mutator::new(&seeds, &[JSON_FRAGMENTS, &["~", "~1", "/"]]);
        let mut edit_count = 0;
        for _ in 0..scale_iteration_count(3000) {
            let bytes = generate_output(&mut mutator);
            let letters = bytes
                .iter()
                .flat_map(|byte| [byte >> 4, byte & 15])
                .map(|nibble| char::from(64 + nibble));
            let arguments = json!({ "a": String::from_iter(letters), "b": [0] });
            let Ok(permit) = authorize_call(&host, &catalog, "pay", arguments.clone()).await else {
                continue;
            };
            assert!(
                bytes[0] != DENY_DISCRIMINANT && permit.arguments().members(&[]).is_ok(),
                "{arguments}"
            );
            edit_count += usize::from(permit.arguments().to::<Value>() != Some(arguments));
        }
        assert_eq!(edit_count == 0, grants.is_empty());
        assert!(authorize_call(&host, &catalog, "pay", json!({})).await.is_ok());
    }
}
