//! The configured static entities: groups, hierarchies and lookup tables.

use std::collections::HashSet;
use std::sync::Arc;

use cedar_policy_core::ast::{Entity, EntityUID, PartialValue};
use cedar_policy_core::entities::{Dereference, Entities};
use foldhash::HashMap;
use smol_str::SmolStr;

use crate::scope::EntityHierarchy;

pub(crate) struct EntityStore(HashMap<EntityUID, StoredEntity>);

struct StoredEntity {
    entity: Arc<Entity>,
    /// The uids that occur in the entity's attributes and tags.
    references: Vec<EntityUID>,
    /// Whether the entity's attributes take precedence over the request attributes, as in ToolHive.
    overrides_request: bool,
}

impl StoredEntity {
    fn new(entity: Entity, toolhive_entities: &Entities) -> Self {
        let references = entity
            .attrs()
            .chain(entity.tags())
            .flat_map(|(_, value)| match value {
                PartialValue::Value(value) => value.all_literal_uids(),
                PartialValue::Residual(_) => HashSet::new(),
            })
            .collect();
        let overrides_request =
            matches!(toolhive_entities.entity(entity.uid()), Dereference::Data(_));
        Self { entity: Arc::new(entity), references, overrides_request }
    }
}

impl EntityStore {
    /// The ancestors of each of `entities` must be transitively closed. `toolhive_entities` is the
    /// subset of `entities` that the ToolHive file declares.
    pub(crate) fn new(entities: Entities, toolhive_entities: &Entities) -> Self {
        let to_entry =
            |entity: Entity| (entity.uid().clone(), StoredEntity::new(entity, toolhive_entities));
        Self(entities.into_iter().map(to_entry).collect())
    }

    pub(crate) fn get(&self, uid: &EntityUID) -> Option<&Entity> {
        self.0.get(uid).map(|stored| &*stored.entity)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Entity> {
        self.0.values().map(|stored| &*stored.entity)
    }

    /// Builds the hierarchy of a request entity from its `parents` and the static ancestors of
    /// `uid` and of each parent.
    pub(crate) fn build_hierarchy(
        &self,
        uid: EntityUID,
        parents: impl IntoIterator<Item = EntityUID>,
    ) -> EntityHierarchy {
        let mut ancestors = HashSet::new();
        self.collect_ancestors(&uid, &mut ancestors);
        for parent in parents {
            self.collect_ancestors(&parent, &mut ancestors);
            ancestors.insert(parent);
        }
        EntityHierarchy { uid: Arc::new(uid), ancestors }
    }

    /// Returns whether the static attributes of `uid` take precedence over the request attributes.
    pub(crate) fn overrides_request(&self, uid: &EntityUID) -> bool {
        self.0.get(uid).is_some_and(|stored| stored.overrides_request)
    }

    /// Iterates, with duplicates, over the uid, the ancestors and the references of every entity.
    pub(crate) fn iter_uids(&self) -> impl Iterator<Item = &EntityUID> {
        self.0.values().flat_map(|StoredEntity { entity, references, .. }| {
            entity.ancestors().chain(references).chain([entity.uid()])
        })
    }

    pub(crate) fn collect_ancestors(&self, uid: &EntityUID, ancestors: &mut HashSet<EntityUID>) {
        if let Some(entity) = self.get(uid) {
            ancestors.extend(entity.ancestors().cloned());
        }
    }

    /// Builds a request entity, with the attributes and tags of the static entity that has its uid.
    /// `attributes` override static attributes of the same name, except those of a ToolHive file.
    pub(crate) fn build_entity(
        &self,
        hierarchy: &EntityHierarchy,
        attributes: impl IntoIterator<Item = (SmolStr, PartialValue)>,
    ) -> Arc<Entity> {
        let uid = (*hierarchy.uid).clone();
        let ancestors = hierarchy.ancestors.clone();
        let clone_entry = |(name, value): (&SmolStr, &PartialValue)| (name.clone(), value.clone());
        Arc::new(match self.get(&uid) {
            Some(static_entity) if self.overrides_request(&uid) => {
                Entity::new_with_attr_partial_value(
                    uid,
                    attributes.into_iter().chain(static_entity.attrs().map(clone_entry)),
                    HashSet::new(),
                    ancestors,
                    static_entity.tags().map(clone_entry),
                )
            }
            Some(static_entity) => Entity::new_with_attr_partial_value(
                uid,
                static_entity.attrs().map(clone_entry).chain(attributes),
                HashSet::new(),
                ancestors,
                static_entity.tags().map(clone_entry),
            ),
            None => {
                Entity::new_with_attr_partial_value(uid, attributes, HashSet::new(), ancestors, [])
            }
        })
    }

    /// Returns the static entities among `roots`, and those reachable from them through attributes
    /// and tags.
    pub(crate) fn find_reachable<'a>(
        &'a self,
        roots: impl Iterator<Item = &'a EntityUID>,
    ) -> Vec<Arc<Entity>> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let mut pending: Vec<_> = roots.collect();
        let mut visited = HashSet::new();
        let mut reachable = Vec::new();
        while let Some(uid) = pending.pop() {
            if let Some(stored) = self.0.get(uid)
                && visited.insert(uid)
            {
                reachable.push(stored.entity.clone());
                pending.extend(&stored.references);
            }
        }
        reachable
    }
}
