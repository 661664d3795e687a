//! The statements that both backends run, and the decoding of their rows.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use toolgate_core::{Escaped, Kind};

use super::approval::{Approval, GrantExtent};
use super::backend::StoreContents;
use super::error::DatabaseError;
use super::pin::{DroppedDefinition, Pin};
use super::server_pins::{PinChangeSet, ServerPins};
use super::sql::{FromRow, Row, Statement, Value};

/// Limits each caller separately, so that no caller can fill the disk or evict another caller's
/// requests.
pub(super) const MAX_PENDING_PER_CALLER: i64 = 100;

// The values of the column `granted`. Toolgate 0.1.0 reads every value except 1 as a pending call.
const PENDING: i64 = 0;
const GRANTED_ONCE: i64 = 1;
const GRANTED_FOR_SCOPE: i64 = 2;

/// Selects one [`RevisionRow`] for each server.
pub(super) fn select_revisions() -> Statement<'static> {
    Statement::new("SELECT name, revision FROM servers", [])
}

/// Selects the revision of `server` as an `i64`, or no row if it is not stored.
pub(super) fn select_revision(server: &str) -> Statement<'_> {
    Statement::new("SELECT revision FROM servers WHERE name = $1", [Value::from_text(server)])
}

/// Selects the [`ServerRow`] of `server`, or no row if it is not stored.
pub(super) fn select_server(server: &str) -> Statement<'_> {
    let sql = "SELECT revision, sighted, dropped FROM servers WHERE name = $1";
    Statement::new(sql, [Value::from_text(server)])
}

/// Selects each [`Pin`] of `server`, the earliest first.
pub(super) fn select_pins(server: &str) -> Statement<'_> {
    let sql = "SELECT kind, name, hash, state, since, definition, findings FROM pins
               WHERE server = $1 ORDER BY revision, since";
    Statement::new(sql, [Value::from_text(server)])
}

/// Returns the statements that apply `changes` to `server` and set its revision to `revision`.
pub(super) fn apply_changes<'a>(
    server: &'a str,
    revision: i64,
    changes: &'a PinChangeSet,
) -> Result<Vec<Statement<'a>>, DatabaseError> {
    let mut statements =
        vec![upsert_server(server, revision, &changes.initialized_kinds, &changes.dropped)?];
    // Before its first revision, a server has no rows to replace.
    if revision > 1 {
        let replaced = changes.removals.iter().chain(&changes.upserts);
        statements.extend(replaced.map(|pin| delete_pin(server, pin)));
    }
    for pin in &changes.upserts {
        statements.push(insert_pin(server, revision, pin)?);
    }
    Ok(statements)
}

/// Returns the statements that insert `contents` into a store that has none of its servers.
pub(super) fn insert_contents(
    contents: &StoreContents,
) -> Result<Vec<Statement<'_>>, DatabaseError> {
    let mut statements = Vec::new();
    for (server, stored) in &contents.servers {
        // Versions are read in revision order, so a name's nth version gets revision n.
        let mut server_revision = 1;
        for versions in stored.pins.group_by_name() {
            for (revision, pin) in (1..).zip(versions) {
                statements.push(insert_pin(server, revision, pin)?);
                server_revision = server_revision.max(revision);
            }
        }
        let ServerPins { initialized_kinds, dropped, .. } = stored;
        statements.push(upsert_server(server, server_revision, initialized_kinds, dropped)?);
    }
    statements.extend(contents.approvals.iter().map(insert_approval));
    Ok(statements)
}

fn upsert_server<'a>(
    server: &'a str,
    revision: i64,
    initialized_kinds: &BTreeSet<Kind>,
    dropped: &[DroppedDefinition],
) -> Result<Statement<'a>, DatabaseError> {
    let sql = "INSERT INTO servers VALUES ($1, $2, $3, $4)
               ON CONFLICT (name) DO UPDATE SET revision = $2, sighted = $3, dropped = $4";
    let parameters = [
        Value::from_text(server),
        Value::Integer(revision),
        Value::from_json(initialized_kinds)?,
        Value::from_json(&dropped)?,
    ];
    Ok(Statement::new(sql, parameters))
}

fn delete_pin<'a>(server: &'a str, pin: &'a Pin) -> Statement<'a> {
    let sql = "DELETE FROM pins WHERE server = $1 AND kind = $2 AND name = $3 AND hash = $4";
    let parameters = [
        Value::from_text(server),
        Value::from_text(pin.kind.as_str()),
        Value::Bytes(&pin.name),
        Value::from_digest(pin.hash),
    ];
    Statement::new(sql, parameters)
}

fn insert_pin<'a>(
    server: &'a str,
    revision: i64,
    pin: &'a Pin,
) -> Result<Statement<'a>, DatabaseError> {
    // Overlapping list pages can repeat a definition.
    let sql = "INSERT INTO pins VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT DO NOTHING";
    let parameters = [
        Value::from_text(server),
        Value::from_text(pin.kind.as_str()),
        Value::Bytes(&pin.name),
        Value::from_digest(pin.hash),
        Value::from_text(pin.state.as_str()),
        Value::from_time(pin.since.unwrap_or(UNIX_EPOCH)),
        Value::Integer(revision),
        Value::from_text(pin.definition.text()),
        Value::from_json(&pin.findings)?,
    ];
    Ok(Statement::new(sql, parameters))
}

/// Selects each unexpired [`Approval`], ordered by expiry.
pub(super) fn select_approvals() -> Statement<'static> {
    let sql = "SELECT * FROM approvals WHERE expires > $1 ORDER BY expires, id";
    Statement::new(sql, [encode_current_time()])
}

/// Selects each unexpired scope grant with `subject`, `server` and `name` as an [`Approval`].
pub(super) fn select_scope_grants<'a>(
    subject: &'a str,
    server: &'a str,
    name: &'a str,
) -> Statement<'a> {
    let sql = "SELECT * FROM approvals
               WHERE subject = $1 AND server = $2 AND name = $3 AND granted = $4 AND expires > $5
               ORDER BY expires DESC, id";
    let parameters = [
        Value::Bytes(subject),
        Value::from_text(server),
        Value::Bytes(name),
        Value::Integer(GRANTED_FOR_SCOPE),
        encode_current_time(),
    ];
    Statement::new(sql, parameters)
}

/// Selects the [`Approval`] with the binding of `request`, even if it has expired.
pub(super) fn select_matching_approval(request: &Approval) -> Statement<'static> {
    let sql = "SELECT * FROM approvals WHERE binding = $1";
    Statement::new(sql, [Value::from_digest(request.binding)])
}

pub(super) fn delete_expired_approvals() -> Statement<'static> {
    Statement::new("DELETE FROM approvals WHERE expires <= $1", [encode_current_time()])
}

/// Deletes the unexpired [`Approval`] `id`, and returns its row.
pub(super) fn delete_approval(id: &str) -> Statement<'_> {
    let sql = "DELETE FROM approvals WHERE id = $1 AND expires > $2 RETURNING *";
    Statement::new(sql, [Value::from_text(id), encode_current_time()])
}

/// Grants the unexpired [`Approval`] `id`, and returns its row.
pub(super) fn grant_approval(id: &str) -> Statement<'_> {
    let sql = "UPDATE approvals SET granted = 1, expires = $1 + lifetime
               WHERE id = $2 AND expires > $1 RETURNING *";
    Statement::new(sql, [encode_current_time(), Value::from_text(id)])
}

/// Makes the unexpired [`Approval`] `id` a scope grant with `lifetime`, and returns its row.
pub(super) fn grant_scope(id: &str, lifetime: Duration) -> Statement<'_> {
    let sql = "UPDATE approvals SET granted = $1, expires = $2, lifetime = $3
               WHERE id = $4 AND expires > $5 RETURNING *";
    let parameters = [
        Value::Integer(GRANTED_FOR_SCOPE),
        Value::from_time(SystemTime::now() + lifetime),
        Value::from_duration(lifetime),
        Value::from_text(id),
        encode_current_time(),
    ];
    Statement::new(sql, parameters)
}

/// Inserts `request`, after evicting its caller's oldest requests to stay within the limit.
pub(super) fn queue_approval(request: &Approval) -> [Statement<'_>; 2] {
    let sql = "DELETE FROM approvals WHERE subject = $1 AND granted = 0 AND id NOT IN (
               SELECT id FROM approvals WHERE subject = $1 AND granted = 0
               ORDER BY expires DESC LIMIT $2)";
    let parameters = [Value::Bytes(&request.subject), Value::Integer(MAX_PENDING_PER_CALLER - 1)];
    [Statement::new(sql, parameters), insert_approval(request)]
}

/// Inserts `approval`, after deleting any pending approval with its binding.
pub(super) fn restore_approval(approval: &Approval) -> [Statement<'_>; 2] {
    let sql = "DELETE FROM approvals WHERE binding = $1 AND granted = 0";
    [Statement::new(sql, [Value::from_digest(approval.binding)]), insert_approval(approval)]
}

fn insert_approval(approval: &Approval) -> Statement<'_> {
    let sql = "INSERT INTO approvals VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
               ON CONFLICT DO NOTHING";
    let state = match approval.extent {
        _ if !approval.granted => PENDING,
        GrantExtent::Once => GRANTED_ONCE,
        GrantExtent::Scope => GRANTED_FOR_SCOPE,
    };
    let parameters = [
        Value::from_text(&approval.id),
        Value::from_digest(approval.binding),
        Value::Integer(state),
        Value::from_time(approval.expires),
        Value::from_duration(approval.lifetime),
        Value::Bytes(&approval.subject),
        Value::from_text(&approval.server),
        Value::from_text(approval.kind.as_str()),
        Value::Bytes(&approval.name),
        Value::Bytes(&approval.reason),
        Value::from_text(approval.arguments.text()),
    ];
    Statement::new(sql, parameters)
}

fn encode_current_time() -> Value<'static> {
    Value::from_time(SystemTime::now())
}

pub(super) struct RevisionRow {
    server: String,
    revision: i64,
}

pub(super) fn collect_revisions(rows: Vec<RevisionRow>) -> BTreeMap<String, i64> {
    rows.into_iter().map(|row| (row.server, row.revision)).collect()
}

pub(super) struct ServerRow {
    revision: i64,
    initialized_kinds: BTreeSet<Kind>,
    dropped: Vec<DroppedDefinition>,
}

/// Combines the results of [`select_server`] and [`select_pins`] for `server`.
pub(super) fn build_server_pins(
    server: &str,
    server_row: Option<ServerRow>,
    pins: Vec<Pin>,
) -> Result<ServerPins, DatabaseError> {
    match server_row {
        Some(ServerRow { revision, initialized_kinds, dropped }) => Ok(ServerPins {
            revision,
            initialized_kinds,
            dropped,
            pins: pins.into_iter().collect(),
        }),
        None if pins.is_empty() => Ok(ServerPins::default()),
        None => Err(DatabaseError::Corrupt(format!(
            "server `{}` has rows in `pins` and none in `servers`",
            Escaped(server)
        ))),
    }
}

impl FromRow for RevisionRow {
    fn from_row(mut row: Row) -> Result<Self, DatabaseError> {
        Ok(Self { server: row.take_text()?, revision: row.take_integer()? })
    }
}

impl FromRow for ServerRow {
    fn from_row(mut row: Row) -> Result<Self, DatabaseError> {
        Ok(Self {
            revision: row.take_integer()?,
            initialized_kinds: row.take_json()?,
            dropped: row.take_json()?,
        })
    }
}

impl FromRow for Pin {
    fn from_row(mut row: Row) -> Result<Self, DatabaseError> {
        let pin = Self {
            kind: row.take_parsed()?,
            name: row.take_text()?,
            hash: row.take_parsed()?,
            state: row.take_parsed()?,
            since: Some(row.take_time()?),
            definition: row.take_parsed()?,
            findings: row.take_json()?,
        };
        if !pin.matches_definition() {
            let detail = format!("a {} definition does not match its hash {}", pin.kind, pin.hash);
            return Err(DatabaseError::Corrupt(detail));
        }
        Ok(pin)
    }
}

impl FromRow for Approval {
    fn from_row(mut row: Row) -> Result<Self, DatabaseError> {
        let id = row.take_text()?;
        let binding = row.take_parsed()?;
        let state = row.take_integer()?;
        Ok(Self {
            id,
            binding,
            granted: matches!(state, GRANTED_ONCE | GRANTED_FOR_SCOPE),
            extent: if state == GRANTED_FOR_SCOPE { GrantExtent::Scope } else { GrantExtent::Once },
            nested_tools: Vec::new(),
            expires: row.take_time()?,
            lifetime: row.take_duration()?,
            subject: row.take_text()?,
            server: row.take_text()?,
            kind: row.take_parsed()?,
            name: row.take_text()?,
            reason: row.take_text()?,
            arguments: row.take_parsed()?,
        })
    }
}
