//! Differences between held definitions and approved definitions, by JSON pointer.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::Serialize;
use toolgate::pins::PinChange;
use toolgate::{Json, JsonError};

/// One leaf value that was added, removed or changed.
#[derive(Eq, Hash, PartialEq, Serialize)]
pub struct Edit {
    pub pointer: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new: Option<Json>,
}

/// Edits that occur in each of `changes`, and in no other change.
pub struct EditGroup<'a> {
    pub changes: Vec<&'a PinChange>,
    pub edits: Vec<Edit>,
}

#[derive(Eq, Hash, PartialEq)]
struct EditKey {
    edit: Edit,
    /// The index of a change that adds a name. The index excludes the edits of that change from
    /// other groups.
    new_definition_index: Option<usize>,
}

pub fn compute_edits(change: &PinChange) -> Result<Vec<Edit>, JsonError> {
    let approved = change.approved.as_ref().map(|pin| &pin.definition);
    let old = approved.map(Json::flatten).transpose()?.unwrap_or_default();
    let new = change.held.definition.flatten()?;
    let pointers: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let candidates = pointers.into_iter().map(|pointer| Edit {
        pointer: pointer.clone(),
        old: old.get(pointer).cloned(),
        new: new.get(pointer).cloned(),
    });
    let hash_leaf = |leaf: &Option<Json>| leaf.as_ref().map(Json::value_hash);
    Ok(candidates.filter(|edit| hash_leaf(&edit.old) != hash_leaf(&edit.new)).collect())
}

/// Groups identical edits of `changes`, the most widely shared first. A new definition always forms
/// a separate group.
pub fn group_edits(changes: &[PinChange]) -> Result<Vec<EditGroup<'_>>, JsonError> {
    let mut indexes_by_edit = IndexMap::<_, Vec<usize>>::new();
    for (index, change) in changes.iter().enumerate() {
        let new_definition_index = change.approved.is_none().then_some(index);
        for edit in compute_edits(change)? {
            indexes_by_edit.entry(EditKey { edit, new_definition_index }).or_default().push(index);
        }
    }
    let mut edits_by_indexes = IndexMap::<_, Vec<Edit>>::new();
    for (key, indexes) in indexes_by_edit {
        edits_by_indexes.entry(indexes).or_default().push(key.edit);
    }
    edits_by_indexes.sort_by_key(|indexes, _| Reverse(indexes.len()));
    let groups = edits_by_indexes.into_iter().map(|(indexes, edits)| EditGroup {
        changes: indexes.iter().filter_map(|index| changes.get(*index)).collect(),
        edits,
    });
    Ok(groups.collect())
}
