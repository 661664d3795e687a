//! The entity types and actions that appear in requests.

use std::sync::Arc;

use cedar_policy_core::ast::{Eid, Entity, EntityType, EntityUID, Name, Value};
use toolgate_core::{Diagnostic, Kind};

use crate::entity_store::EntityStore;
use crate::scope::EntityHierarchy;

const DEFAULT_GROUP_TYPE: &str = "THVGroup";

pub(crate) struct EntityTypes {
    pub client: EntityType,
    pub group: EntityType,
    pub server: EntityType,
    /// ToolHive's name for the server of a tool.
    pub backend: EntityType,
    /// ToolHive's action for listing a tool.
    pub read_tool: ActionMapping,
    tool: ActionMapping,
    prompt: ActionMapping,
    resource: ActionMapping,
}

/// The Cedar action and resource type for one kind of capability.
pub(crate) struct ActionMapping {
    pub kind: Kind,
    pub resource_type: EntityType,
    pub action: EntityHierarchy,
    pub action_entity: Arc<Entity>,
    /// The value of `resource.operation`.
    pub operation: &'static str,
    /// The value of `resource.feature`.
    pub feature: &'static str,
}

impl EntityTypes {
    /// Fails if `group_type` is not a valid Cedar type name.
    pub(crate) fn new(group_type: Option<&str>, store: &EntityStore) -> Result<Self, Diagnostic> {
        let action_type = parse_entity_type("Action")?;
        let build_mapping = |kind, resource_type, action_id: &str, operation, feature| {
            let resource_type = parse_entity_type(resource_type)?;
            let action = store.build_hierarchy(build_uid(&action_type, action_id), []);
            let attributes = [("operation".into(), Value::from(action_id).into())];
            let action_entity = store.build_entity(&action, attributes);
            Ok(ActionMapping { kind, resource_type, action, action_entity, operation, feature })
        };
        Ok(Self {
            client: parse_entity_type("Client")?,
            group: parse_entity_type(group_type.unwrap_or(DEFAULT_GROUP_TYPE))?,
            server: parse_entity_type("MCP")?,
            backend: parse_entity_type("Backend")?,
            read_tool: build_mapping(Kind::Tool, "Tool", "read_tool", "read", "tool")?,
            tool: build_mapping(Kind::Tool, "Tool", "call_tool", "call", "tool")?,
            prompt: build_mapping(Kind::Prompt, "Prompt", "get_prompt", "get", "prompt")?,
            resource: build_mapping(
                Kind::Resource,
                "Resource",
                "read_resource",
                "read",
                "resource",
            )?,
        })
    }

    pub(crate) fn action_mappings(&self) -> [&ActionMapping; 3] {
        [&self.tool, &self.prompt, &self.resource]
    }

    /// A resource template is authorized as the resource whose URI is the template's text.
    pub(crate) fn action_mapping(&self, kind: Kind) -> &ActionMapping {
        match kind {
            Kind::Tool => &self.tool,
            Kind::Prompt => &self.prompt,
            Kind::Resource | Kind::ResourceTemplate | Kind::Instructions => &self.resource,
        }
    }

    /// Returns the mapping whose resource type is the type of `uid`.
    pub(crate) fn find_action_mapping(&self, uid: &EntityUID) -> Option<&ActionMapping> {
        self.action_mappings()
            .into_iter()
            .find(|mapping| mapping.resource_type == *uid.entity_type())
    }
}

/// Builds a uid without parsing `id` as Cedar syntax, so that a name cannot inject Cedar syntax.
pub(crate) fn build_uid(entity_type: &EntityType, id: &str) -> EntityUID {
    EntityUID::from_components(entity_type.clone(), Eid::new(id), None)
}

/// The error names `group_entity_type` because every other type name is a valid constant.
fn parse_entity_type(name: &str) -> Result<EntityType, Diagnostic> {
    Name::parse_unqualified_name(name).map(Into::into).map_err(|_| {
        Diagnostic::new(format!("invalid `group_entity_type` `{name}`"))
            .with_help("use one identifier without `::`, such as `Team`")
    })
}
