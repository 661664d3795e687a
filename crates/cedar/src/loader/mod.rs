//! Loading a [`PolicySet`] from the files that `[policy]` names.

mod entities;
mod integer_comparisons;
mod limits;
mod parser;
mod toolhive;

use std::sync::Arc;

use toolgate_core::{Diagnostic, Digest, SourceFile};

use self::toolhive::{ToolHiveFile, ToolHiveSettings};
use crate::claims::{ClaimMapping, DEFAULT_GROUP_CLAIMS};
use crate::compiled_policy::CompiledPolicy;
use crate::config::PolicyConfig;
use crate::entity_store::EntityStore;
use crate::entity_types::EntityTypes;
use crate::policy_set::PolicySet;
use crate::scope_index::ScopeIndex;

pub(crate) fn load_policy_set(config: &PolicyConfig) -> Result<PolicySet, Diagnostic> {
    let mut sources = PolicySources::default();
    let mut toolhive_settings = ToolHiveSettings::default();
    if let Some(path) = &config.toolhive {
        let toolhive = ToolHiveFile::read(path)?;
        sources.add_toolhive_file(&toolhive)?;
        toolhive_settings = toolhive.settings;
    }
    let toolhive_entities = entities::parse_entities(&sources.entity_files)?;
    for path in &config.files {
        sources.add_policy_file(&SourceFile::read(path)?)?;
    }
    for file in &config.sources {
        sources.add_policy_file(file)?;
    }
    validate_policies(&sources.policies)?;
    if let Some(path) = &config.entities {
        sources.add_entity_file(SourceFile::read(path)?);
    }

    let entity_store =
        EntityStore::new(entities::parse_entities(&sources.entity_files)?, &toolhive_entities);
    let group_type = merge_setting(&config.group_entity_type, &toolhive_settings.group_entity_type);
    let entity_types = EntityTypes::new(group_type.as_deref(), &entity_store)?;
    let read_tool = &entity_types.read_tool.action;
    Ok(PolicySet {
        has_read_tool_policy: sources
            .policies
            .iter()
            .any(|policy| policy.scope.names_action(read_tool)),
        digest: Digest::from_parts(sources.digests),
        scope_index: ScopeIndex::new(sources.policies.iter().map(|policy| &policy.scope)),
        policies: sources.policies.into_iter().map(Arc::new).collect(),
        entity_types,
        entity_store,
        claim_mapping: build_claim_mapping(config, &toolhive_settings),
        pass_through: config.pass_through.clone(),
    })
}

/// The contents of the files that have been read so far.
#[derive(Default)]
struct PolicySources {
    policies: Vec<CompiledPolicy>,
    entity_files: Vec<SourceFile>,
    /// The digest of each file, in the order of reading.
    digests: Vec<Digest>,
}

impl PolicySources {
    fn add_toolhive_file(&mut self, toolhive: &ToolHiveFile) -> Result<(), Diagnostic> {
        for (index, text) in toolhive.settings.policies.iter().enumerate() {
            let id = format!("policy{index}");
            let source = toolhive.to_embedded_source(&id, text);
            self.policies.push(parser::compile_single_policy(&source, id)?);
        }
        if let Some(text) = &toolhive.settings.entities_json {
            self.entity_files.push(toolhive.to_embedded_source("entities_json", text));
        }
        self.digests.push(Digest::from_content(toolhive.source.text()));
        Ok(())
    }

    fn add_policy_file(&mut self, file: &SourceFile) -> Result<(), Diagnostic> {
        self.policies.extend(parser::compile_policies(file)?);
        self.digests.push(Digest::from_content(file.text()));
        Ok(())
    }

    fn add_entity_file(&mut self, file: SourceFile) {
        self.digests.push(Digest::from_content(file.text()));
        self.entity_files.push(file);
    }
}

fn validate_policies(policies: &[CompiledPolicy]) -> Result<(), Diagnostic> {
    if policies.is_empty() {
        return Err(Diagnostic::new(
            "`[policy]` contains no policies, so it would deny every request",
        )
        .with_help("add one, or remove `[policy]` to allow everything that passes the scan"));
    }
    policies.iter().try_for_each(integer_comparisons::reject_integer_comparisons)
}

fn build_claim_mapping(config: &PolicyConfig, toolhive: &ToolHiveSettings) -> ClaimMapping {
    let toolhive_claims = toolhive.multi_valued_claims.as_deref().unwrap_or_default();
    ClaimMapping {
        group_claims: list_group_claims(config, toolhive),
        role_claim: merge_setting(&config.role_claim_name, &toolhive.role_claim_name),
        multi_valued_claims: [toolhive_claims, &config.multi_valued_claims].concat(),
    }
}

/// Only a claim that is specified in a ToolHive file falls back to the defaults, which matches
/// ToolHive's behavior.
fn list_group_claims(config: &PolicyConfig, toolhive: &ToolHiveSettings) -> Vec<String> {
    if let Some(name) = config.group_claim_name.as_ref().filter(|name| !name.is_empty()) {
        return vec![name.clone()];
    }
    let mut names = DEFAULT_GROUP_CLAIMS.map(String::from).to_vec();
    if let Some(name) = toolhive.group_claim_name.as_ref().filter(|name| !name.is_empty()) {
        names.insert(0, name.clone());
    }
    names
}

/// Returns `manifest_value` if it is set, and otherwise `toolhive_value`. An empty string is unset.
fn merge_setting(
    manifest_value: &Option<String>,
    toolhive_value: &Option<String>,
) -> Option<String> {
    let is_set = |value: &String| !value.is_empty();
    manifest_value.clone().filter(is_set).or_else(|| toolhive_value.clone().filter(is_set))
}
