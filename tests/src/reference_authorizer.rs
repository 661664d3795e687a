//! A reference for differential tests: Cedar's authorizer on a whole policy set, without Toolgate.

use anyhow::{Context as _, Result};
use cedar_policy::{Authorizer, Context, Decision, Entities, PolicySet, Request};
use serde_json::{Map, Value, json};

/// Authorizes calls to the tools of the server `bank`.
pub struct ReferenceAuthorizer(PolicySet);

/// A Cedar request and its entities.
pub struct AuthorizationRequest {
    request: Request,
    entities: Entities,
}

impl ReferenceAuthorizer {
    /// Parses `policies` as Cedar source.
    pub fn new(policies: &str) -> Result<Self> {
        Ok(Self(policies.parse()?))
    }

    /// Builds the request for a call to `tool`, with the documented entity types and attributes.
    pub fn build_request(
        claims: &Value,
        tool: &str,
        arguments: &Value,
        approved: bool,
    ) -> Result<AuthorizationRequest> {
        let subject =
            claims.get("sub").and_then(Value::as_str).context("`claims` has no string `sub`")?;
        let groups = claims.get("groups").and_then(Value::as_array).into_iter().flatten();
        let groups: Vec<_> = groups.map(|id| json!({ "type": "THVGroup", "id": id })).collect();

        let claim_attributes: Map<_, _> = iter_non_null_members(claims)
            .map(|(name, claim)| (format!("claim_{name}"), to_cedar_json(claim)))
            .collect();
        let argument_attributes: Map<_, _> = iter_non_null_members(arguments)
            .map(|(name, value)| match value {
                Value::Array(_) | Value::Object(_) => (format!("arg_{name}_present"), true.into()),
                _ => (format!("arg_{name}"), to_cedar_json(value)),
            })
            .collect();
        let mut tool_attributes = argument_attributes.clone();
        tool_attributes.insert("name".into(), tool.into());
        let mut context: Map<_, _> =
            claim_attributes.clone().into_iter().chain(argument_attributes).collect();
        context.extend([
            ("args".into(), to_cedar_json(arguments)),
            ("approved".into(), approved.into()),
        ]);

        let tool_parents = [json!({ "type": "MCP", "id": "bank" })];
        let entities = json!([
            { "uid": { "type": "Client", "id": subject }, "attrs": claim_attributes, "parents": groups },
            { "uid": { "type": "Tool", "id": tool }, "attrs": tool_attributes, "parents": tool_parents },
        ]);
        let request = Request::new(
            format!("Client::{subject:?}").parse()?,
            r#"Action::"call_tool""#.parse()?,
            format!("Tool::{tool:?}").parse()?,
            Context::from_json_value(context.into(), None)?,
            None,
        );
        Ok(AuthorizationRequest {
            request: request?,
            entities: Entities::from_json_value(entities, None)?,
        })
    }

    /// Returns Cedar's decision, except that an evaluation error in any policy denies.
    pub fn is_allowed(&self, authorization_request: &AuthorizationRequest) -> bool {
        let AuthorizationRequest { request, entities } = authorization_request;
        let response = Authorizer::new().is_authorized(request, &self.0, entities);
        response.decision() == Decision::Allow && response.diagnostics().errors().next().is_none()
    }
}

fn iter_non_null_members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
}

fn to_cedar_json(value: &Value) -> Value {
    match (value, value.as_f64()) {
        (_, Some(number)) => {
            json!({ "__extn": { "fn": "decimal", "arg": format!("{number:.4}") } })
        }
        (Value::Array(elements), _) => elements.iter().map(to_cedar_json).collect(),
        (Value::Object(_), _) => {
            iter_non_null_members(value).map(|(key, member)| (key, to_cedar_json(member))).collect()
        }
        _ => value.clone(),
    }
}
