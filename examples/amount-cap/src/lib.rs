//! Denies a call whose `amount` is over a limit.

use toolgate_sdk::{Answer, Before, Call, Finding, Plugin};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct AmountCap {
    /// The maximum allowed `amount`.
    #[serde(default = "default_limit")]
    limit: f64,
}

fn default_limit() -> f64 {
    500.0
}

impl Plugin for AmountCap {
    type Settings = Self;

    fn configure(settings: Self) -> Result<Self, String> {
        Ok(settings)
    }
}

impl Before for AmountCap {
    fn before(&self, call: &Call) -> Answer {
        let Some(amount) = call.arguments.get("amount") else { return Answer::pass() };
        if amount.as_f64().is_some_and(|amount| amount <= self.limit) {
            return Answer::pass();
        }
        let message = format!("`amount` must be a number of at most {}", self.limit);
        Finding::error("over-limit", message).at("/amount").into()
    }
}

toolgate_sdk::plugin!(AmountCap: Before);

#[cfg(test)]
mod tests {
    use toolgate_sdk::json;

    use super::*;

    #[test]
    fn allows_only_numbers_within_limit() {
        let cap = AmountCap::load(json!({ "limit": 500 })).unwrap();
        let is_denied = |arguments| cap.before(&Call::tool("refund", arguments)).is_denial();
        assert!(!is_denied(json!({ "amount": 500 })));
        assert!(is_denied(json!({ "amount": 500.01 })));
        assert!(is_denied(json!({ "amount": "900" })));
    }

    #[test]
    fn rejects_unknown_setting() {
        let error = AmountCap::load(json!({ "limit": 1, "limt": 2 })).err();
        assert_eq!(error.as_deref(), Some("unknown field `limt`"));
    }
}
