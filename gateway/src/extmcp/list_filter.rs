//! The checks of list pages and instructions, which the gateway may have merged from several servers.

use std::collections::HashSet;

use bytes::Bytes;
use toolgate::{Json, Kind};
use toolgate_mcp::RpcError;
use toolgate_mcp::pagination::ListMethod;
use toolgate_mcp::request_meta::ProtocolMode;

use super::catalog_cache::LockedEntry;
use super::check::{CheckContext, parse_body_members};
use super::list_progress::{ListProgress, MergedList, PageSummary};
use super::prefix::{self, Prefixing};
use super::{call_filter, skill_filter};
use crate::enforce::{capabilities, initialize, list};

/// One server's definitions on a page, under their unprefixed names.
struct ServerPage<'a> {
    entry: LockedEntry<'a>,
    definitions: Vec<Json>,
}

/// Adds the page in `body` to the caller's catalogs. Returns the result to forward, or `None` if
/// `body` is unchanged.
pub(super) async fn filter_list(
    check: &CheckContext<'_>,
    list_method: &ListMethod,
    body: Bytes,
) -> Result<Option<Json>, RpcError> {
    check.host.audit().wait_for_capacity().await;
    let kind = list_method.kind;
    let manifest = check.host.manifest();
    let byte_count = body.len();
    let result = parse_body_members(body, &list::get_result_keys(kind))?;
    let array = result.get_non_null(kind.result_key()).cloned();
    let definitions = list_method.parse_definitions(array.as_slice(), &manifest.limits)?;

    let mut entries = check.catalogs.lock_entries(check.servers, &check.caller).await;
    let prefixing = match entries.as_mut_slice() {
        [entry] if !manifest.extmcp.always_prefixed => {
            infer_prefixing(check, entry, kind, &definitions).await?
        }
        _ => Prefixing::Prefixed,
    };
    let page = PageSummary {
        server_count: entries.len(),
        byte_count,
        is_empty: definitions.is_empty(),
        has_next_cursor: result.get_non_null("nextCursor").is_some(),
        prefixing,
    };
    let server_pages = split_page(entries, kind, &definitions, prefixing);
    let attributed_count: usize = server_pages.iter().map(|page| page.definitions.len()).sum();
    let unattributed_count = definitions.len() - attributed_count;
    if unattributed_count > 0 {
        tracing::warn!(
            "hid {unattributed_count} {} without a server prefix; \
             with several servers, the gateway's `prefixMode` must not be `never`",
            kind.result_key()
        );
    }

    let merged_list = continue_or_start_list(&server_pages, kind, page);
    let mut visible = Vec::new();
    for mut server_page in server_pages {
        let mut accumulated =
            server_page.accumulate_definitions(check, list_method, page, &merged_list)?;
        // The unattributed definitions could belong to this server, so its list is not known to be
        // empty.
        if unattributed_count > 0 && server_page.definitions.is_empty() {
            continue;
        }
        let ServerPage { mut entry, definitions } = server_page;
        let is_only_page = accumulated == definitions;
        if kind == toolgate::skill::KIND {
            let catalog = entry.load_catalog(check.host).await?;
            accumulated.extend(skill_filter::iter_known_skills(&catalog));
        }
        entry.register_listing(check.host, kind, |listing| listing.with(kind, accumulated)).await?;
        let catalog = entry.load_catalog(check.host).await?;
        let visible_on_page = if is_only_page {
            list::filter_catalog(&catalog, &check.caller, kind)?.definitions().cloned().collect()
        } else {
            list::filter_page(&catalog, &check.caller, kind, &definitions)?
        };
        for definition in visible_on_page {
            visible.extend(match prefixing {
                Prefixing::Prefixed => prefix::prefix_definition(kind, entry.server(), &definition),
                Prefixing::Unprefixed => Some(definition),
            });
        }
    }

    // The original array is reused if it is equivalent, so that its whitespace is not an edit.
    let array = array.filter(|_| visible == definitions).unwrap_or_else(|| Json::array(&visible));
    let filtered = list::build_result(result.clone(), kind, array, ProtocolMode::Handshake);
    Ok((filtered != result).then(|| filtered.into()))
}

/// Determines whether a page that names one server is a later page of a merged list.
///
/// A server can also prefix the names that it defines, as `slack` does with `slack_post`. If
/// neither earlier pages nor the pins resolve that ambiguity, the page is rejected.
async fn infer_prefixing(
    check: &CheckContext<'_>,
    entry: &mut LockedEntry<'_>,
    kind: Kind,
    definitions: &[Json],
) -> Result<Prefixing, RpcError> {
    let expected = entry.get_progress(kind).and_then(|progress| progress.expected_prefixing);
    if expected == Some(Prefixing::Unprefixed) || definitions.is_empty() {
        return Ok(expected.unwrap_or(Prefixing::Unprefixed));
    }
    let server = entry.server();
    let has_prefix = |name: &str| prefix::strip_server(kind, server, name).is_some();
    let mut names = Vec::new();
    for name in definitions.iter().filter_map(|definition| prefix::parse_name(kind, definition)) {
        if expected.is_none() && prefix::is_prefixable(kind, &name) && !has_prefix(&name) {
            return Ok(Prefixing::Unprefixed);
        }
        names.push(name);
    }
    if !names.iter().any(|name| has_prefix(name)) {
        return Ok(Prefixing::Unprefixed);
    }
    if expected == Some(Prefixing::Prefixed) {
        return Ok(Prefixing::Prefixed);
    }

    let catalog = entry.load_catalog(check.host).await?;
    let are_names_pinned = names.iter().all(|name| catalog.get(kind, name).is_some());
    // Self-prefixed names are common for tools and prompts, so they are assumed until refuted.
    let is_self_prefixing = matches!(kind, Kind::Tool | Kind::Prompt)
        && catalog
            .report()
            .filter(|capability| capability.kind() == kind)
            .all(|capability| has_prefix(capability.name()));
    if are_names_pinned || is_self_prefixing {
        return Ok(Prefixing::Unprefixed);
    }
    Err(check.reject(
        "cannot determine whether the gateway or the server prefixed the names on this page; \
         list again without a cursor, or set `extmcp.always_prefixed`",
    ))
}

/// Assigns each of `definitions` to its server, and omits any that belongs to none of `entries`.
fn split_page<'a>(
    entries: Vec<LockedEntry<'a>>,
    kind: Kind,
    definitions: &[Json],
    prefixing: Prefixing,
) -> Vec<ServerPage<'a>> {
    let mut server_pages: Vec<_> =
        entries.into_iter().map(|entry| ServerPage { entry, definitions: Vec::new() }).collect();
    if let (Prefixing::Unprefixed, [server_page]) = (prefixing, server_pages.as_mut_slice()) {
        server_page.definitions = definitions.to_vec();
        return server_pages;
    }
    for definition in definitions {
        if let Some((server, unprefixed)) = prefix::split_definition(kind, definition)
            && let Some(page) = server_pages.iter_mut().find(|page| page.entry.server() == server)
        {
            page.definitions.push(unprefixed);
        }
    }
    server_pages
}

/// Returns the list that `page` belongs to, by the rules in [`list_progress`](super::list_progress).
fn continue_or_start_list(
    server_pages: &[ServerPage<'_>],
    kind: Kind,
    page: PageSummary,
) -> MergedList {
    let progress = server_pages.first().and_then(|first| first.entry.get_progress(kind));
    let current_list = progress.map(|progress| &progress.merged_list);
    if let Some(list) = current_list
        && list.accepts_later_page(page)
        && server_pages.iter().all(|server_page| server_page.continues_list(list, kind, page))
    {
        list.record_later_page(page);
        return list.clone();
    }
    MergedList::from_first_page(page, current_list)
}

impl ServerPage<'_> {
    fn continues_list(&self, list: &MergedList, kind: Kind, page: PageSummary) -> bool {
        let Some(progress) = self.entry.get_progress(kind) else { return false };
        let parse_name = |definition| prefix::parse_name(kind, definition);
        let first_page = self.entry.iter_definitions(kind).take(progress.first_page_len);
        let first_page_names: HashSet<_> = first_page.filter_map(parse_name).collect();
        let mut names = self.definitions.iter().filter_map(parse_name);
        progress.merged_list.is_same_list(list)
            && progress.expected_prefixing.is_none_or(|expected| expected == page.prefixing)
            && !names.any(|name| first_page_names.contains(&name))
    }

    /// Updates the server's progress, and returns its definitions from all pages of `list` so far.
    fn accumulate_definitions(
        &mut self,
        check: &CheckContext<'_>,
        list_method: &ListMethod,
        page: PageSummary,
        list: &MergedList,
    ) -> Result<Vec<Json>, RpcError> {
        let kind = list_method.kind;
        let previous = self.entry.get_progress(kind);
        let mut accumulated = Vec::new();
        let mut progress = match previous {
            Some(previous) if previous.merged_list.is_same_list(list) => {
                accumulated.extend(self.entry.iter_definitions(kind).cloned());
                previous.clone()
            }
            _ => ListProgress::new(list.clone(), self.definitions.len(), previous),
        };
        // A concurrent traversal repeats pages. A changed definition is retained beside the
        // original, so that the host treats the two as a duplicate name.
        let retained: HashSet<_> = accumulated.iter().collect();
        let is_new = |definition: &&Json| !retained.contains(definition);
        let new_definitions: Vec<_> = self.definitions.iter().filter(is_new).cloned().collect();
        if !new_definitions.is_empty() {
            progress.count_page(page, list_method, &check.host.manifest().limits)?;
        }
        progress.record_prefixing(page);
        self.entry.set_progress(kind, progress);
        accumulated.extend(new_definitions);
        Ok(accumulated)
    }
}

/// Returns the result of `initialize` or `server/discover` to forward, or `None` if `body` is
/// unchanged.
///
/// Merged instructions cannot be separated, so they are pinned under a name like `bank+mail`.
pub(super) async fn filter_instructions(
    check: &CheckContext<'_>,
    body: Bytes,
) -> Result<Option<Json>, RpcError> {
    let result = parse_body_members(body, initialize::RESULT_KEYS)?;
    let mut servers = check.servers.to_vec();
    servers.sort();
    let merged_name = servers.join("+");

    let mut entry = check.catalogs.lock_entry(&merged_name, &check.caller).await;
    let update = |listing| initialize::update_listing(listing, &result);
    let catalog = entry.register_listing(check.host, Kind::Instructions, update).await;
    let mut filtered = initialize::filter_result(result.clone(), catalog);
    // With after hooks, the result of every task is rejected.
    if call_filter::has_after_hooks(check.host) {
        capabilities::remove_tasks(&mut filtered);
    }
    Ok((filtered != result).then(|| filtered.into()))
}
