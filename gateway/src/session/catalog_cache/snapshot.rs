//! A catalog, together with its lists as filtered for one caller.

use std::collections::{BTreeMap, HashSet};

use toolgate::{Caller, Catalog, Escaped, Json, Kind};
use toolgate_mcp::RpcError;

use crate::enforce::list;
use crate::server_context::ServerContext;
use crate::session::status_tool::StatusTool;

pub(in crate::session) struct CatalogSnapshot {
    pub catalog: Catalog,
    pub status_tool: Option<StatusTool>,
    caller: Caller,
    /// The array of visible definitions for each kind in `catalog`, or the denial of the list.
    lists: BTreeMap<Kind, Result<Json, RpcError>>,
    /// The log lines that describe hidden definitions.
    warnings: Vec<String>,
}

impl CatalogSnapshot {
    pub(super) fn new(context: &ServerContext, caller: &Caller, catalog: Catalog) -> Self {
        let review_command = context
            .command_hint
            .as_ref()
            .filter(|_| !catalog.host().is_monitoring())
            .map(|hint| hint.format_command(&["pins", "diff", &context.server]));
        let status_tool =
            review_command.as_ref().and_then(|command| StatusTool::from_catalog(&catalog, command));

        let mut lists = BTreeMap::new();
        let mut warnings = Vec::new();
        for kind in catalog.listing().kinds() {
            let definitions = match list::filter_catalog(&catalog, caller, kind) {
                Ok(list) => {
                    for (capability, reason) in &list.hidden {
                        warnings.push(format!("hid {capability}: {reason}"));
                    }
                    let status_definition = status_tool
                        .as_ref()
                        .filter(|_| kind == Kind::Tool)
                        .map(StatusTool::to_definition);
                    Ok(context
                        .intern_list(Json::array(list.definitions().chain(&status_definition))))
                }
                Err(error) => {
                    warnings.push(format!("hid all {}: {error}", kind.result_key()));
                    Err(error)
                }
            };
            lists.insert(kind, definitions);
        }
        if let Some(command) = review_command
            && status_tool.is_some()
        {
            warnings.push(format!("to review: {command}"));
        }
        Self { catalog, status_tool, caller: caller.clone(), lists, warnings }
    }

    /// Returns the array of definitions of `kind` that `caller` may see.
    pub(super) fn get_visible_definitions(
        &self,
        context: &ServerContext,
        caller: &Caller,
        kind: Kind,
    ) -> Result<Json, RpcError> {
        let definitions = if self.caller == *caller {
            self.lists.get(&kind).cloned()
        } else {
            Self::new(context, caller, self.catalog.clone()).lists.remove(&kind)
        };
        definitions.unwrap_or_else(|| Ok(Json::array([])))
    }

    /// Returns whether `previous` has a list of `kind` that differs from the list in this snapshot.
    pub(super) fn has_list_changed(&self, previous: &Self, kind: Kind) -> bool {
        let Some(previous_list) = previous.lists.get(&kind) else { return false };
        previous_list.as_ref().ok() != self.lists.get(&kind).and_then(|list| list.as_ref().ok())
    }

    /// Logs each warning that `previous` did not have.
    pub(super) fn log_new_warnings(&self, previous: Option<&Self>) {
        let logged: HashSet<_> =
            previous.map_or_default(|previous| previous.warnings.iter().collect());
        for warning in self.warnings.iter().filter(|warning| !logged.contains(warning)) {
            tracing::warn!("{}: {warning}", Escaped(self.catalog.server()));
        }
    }
}
