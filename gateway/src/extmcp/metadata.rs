//! The values that the gateway's `metadata` setting must supply: the caller's claims, and the
//! ticket of a call.

use prost_types::value::Kind;
use prost_types::{Struct, Value};
use serde_json::Value as JsonValue;
use toolgate::Caller;

const CLAIMS_KEY: &str = "claims";
const TICKET_KEY: &str = "ticket";
/// Below this magnitude, an `f64` represents every integer exactly.
const MAX_EXACT_INTEGER: f64 = (1_u64 << 53) as f64;

/// Returns `None` unless `claims` has a `sub`. The gateway silently omits a key whose expression
/// fails, as `jwt` does without a token.
pub(super) fn parse_caller(metadata: &Struct) -> Option<Caller> {
    let claims = convert_to_json(metadata.fields.get(CLAIMS_KEY)?);
    Caller::from_claims(claims).ok().filter(|caller| caller.subject().is_some())
}

pub(super) fn get_ticket(metadata: &Struct) -> Option<&str> {
    match &metadata.fields.get(TICKET_KEY)?.kind {
        Some(Kind::StringValue(ticket)) => Some(ticket),
        _ => None,
    }
}

pub(super) fn from_ticket(ticket: String) -> Struct {
    Struct { fields: [(TICKET_KEY.into(), ticket.into())].into() }
}

fn convert_to_json(value: &Value) -> JsonValue {
    match &value.kind {
        None | Some(Kind::NullValue(_)) => JsonValue::Null,
        Some(Kind::BoolValue(boolean)) => (*boolean).into(),
        Some(Kind::StringValue(string)) => string.as_str().into(),
        // Protobuf has only doubles, but the claim was an integer in the token.
        Some(Kind::NumberValue(number))
            if number.fract() == 0.0 && number.abs() < MAX_EXACT_INTEGER =>
        {
            (*number as i64).into()
        }
        Some(Kind::NumberValue(number)) => (*number).into(),
        Some(Kind::ListValue(list)) => list.values.iter().map(convert_to_json).collect(),
        Some(Kind::StructValue(object)) => {
            object.fields.iter().map(|(key, value)| (key, convert_to_json(value))).collect()
        }
    }
}
