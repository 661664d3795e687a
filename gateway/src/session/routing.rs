//! The handling of each method, by direction.
//!
//! A method that is routed as `Unrecognized` is forwarded only if `proxy.allow_methods` matches it.

use toolgate::Kind;
use toolgate_mcp::Method;
use toolgate_mcp::pagination::ListMethod;

/// The prefixes of the request methods that are subject to enforcement.
const ENFORCED_PREFIXES: [&str; 7] =
    ["tools/", "prompts/", "resources/", "completion/", "subscriptions/", "tasks/", "skills/"];

#[derive(Debug)]
pub(super) enum ClientRequestRoute {
    Initialize,
    List(&'static ListMethod),
    Call(Kind),
    Completion,
    ResourceSubscription,
    Listen,
    TaskState,
    TaskResult,
    TaskList,
    Skill,
    Forward,
    Unrecognized,
}

#[derive(Debug, Eq, PartialEq)]
pub(super) enum ClientNotificationRoute {
    Cancellation,
    Initialized,
    Forward,
    Discard,
    Unrecognized,
}

#[derive(Debug, Eq, PartialEq)]
pub(super) enum ServerRequestRoute {
    Sampling,
    Elicitation,
    Forward,
    Unrecognized,
}

#[derive(Debug, Eq, PartialEq)]
pub(super) enum ServerNotificationRoute {
    Cancellation,
    Progress,
    ListChanged,
    ResourceUpdated,
    TaskState,
    SubscriptionAcknowledged,
    Forward,
    Unrecognized,
}

pub(super) fn route_client_request(method: &Method) -> ClientRequestRoute {
    use ClientRequestRoute as Route;
    if let Some(kind) = method.invoked_kind() {
        return Route::Call(kind);
    }
    match method {
        Method::Initialize | Method::ServerDiscover => Route::Initialize,
        Method::CompletionComplete => Route::Completion,
        Method::ResourcesSubscribe | Method::ResourcesUnsubscribe => Route::ResourceSubscription,
        Method::SubscriptionsListen => Route::Listen,
        Method::TasksGet | Method::TasksUpdate | Method::TasksCancel => Route::TaskState,
        Method::TasksResult => Route::TaskResult,
        Method::TasksList => Route::TaskList,
        Method::SkillsList | Method::SkillsGet | Method::ResourcesDirectoryRead => Route::Skill,
        Method::Ping | Method::LoggingSetLevel => Route::Forward,
        _ => ListMethod::from_method(method).map_or(Route::Unrecognized, Route::List),
    }
}

pub(super) fn route_client_notification(method: &Method) -> ClientNotificationRoute {
    use ClientNotificationRoute as Route;
    match method {
        Method::Cancelled => Route::Cancellation,
        Method::Initialized => Route::Initialized,
        Method::Progress | Method::RootsListChanged | Method::TasksStatus => Route::Forward,
        // Sent without an id, such a request would bypass its handler through `allow_methods`.
        _ if is_enforced(method) => Route::Discard,
        _ => Route::Unrecognized,
    }
}

pub(super) fn route_server_request(method: &Method) -> ServerRequestRoute {
    use ServerRequestRoute as Route;
    match method {
        Method::SamplingCreateMessage => Route::Sampling,
        Method::ElicitationCreate => Route::Elicitation,
        Method::Ping
        | Method::RootsList
        | Method::TasksGet
        | Method::TasksResult
        | Method::TasksList
        | Method::TasksCancel => Route::Forward,
        _ => Route::Unrecognized,
    }
}

pub(super) fn route_server_notification(method: &Method) -> ServerNotificationRoute {
    use ServerNotificationRoute as Route;
    match method {
        Method::Cancelled => Route::Cancellation,
        Method::Progress => Route::Progress,
        Method::ResourcesUpdated => Route::ResourceUpdated,
        Method::TasksStatus | Method::TasksUpdated => Route::TaskState,
        Method::SubscriptionsAcknowledged => Route::SubscriptionAcknowledged,
        Method::LogMessage | Method::ElicitationComplete => Route::Forward,
        _ if method.is_list_changed() => Route::ListChanged,
        _ => Route::Unrecognized,
    }
}

fn is_enforced(method: &Method) -> bool {
    ENFORCED_PREFIXES.iter().any(|prefix| method.as_str().starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    #[test]
    fn routes_calls_and_lists_by_kind() {
        for (call, list, expected) in [
            ("tools/call", "tools/list", Kind::Tool),
            ("prompts/get", "prompts/list", Kind::Prompt),
            ("resources/read", "resources/list", Kind::Resource),
        ] {
            assert_matches!(
                route_client_request(&call.into()),
                ClientRequestRoute::Call(kind) if kind == expected
            );
            assert_matches!(
                route_client_request(&list.into()),
                ClientRequestRoute::List(list_method) if list_method.kind == expected
            );
        }
    }

    #[test]
    fn method_in_wrong_direction_is_unrecognized() {
        assert_matches!(
            route_client_request(&Method::SamplingCreateMessage),
            ClientRequestRoute::Unrecognized
        );
        assert_eq!(route_server_request(&Method::ToolsCall), ServerRequestRoute::Unrecognized);
        assert_eq!(
            route_client_notification(&Method::ToolsListChanged),
            ClientNotificationRoute::Unrecognized
        );
        assert_eq!(
            route_server_notification(&Method::RootsListChanged),
            ServerNotificationRoute::Unrecognized
        );
    }

    #[test]
    fn method_names_are_case_sensitive() {
        assert_matches!(
            route_client_request(&"Tools/Call".into()),
            ClientRequestRoute::Unrecognized
        );
    }

    #[test]
    fn discards_enforced_request_sent_as_notification() {
        for method in ["tools/call", "resources/read", "tasks/get", "tools/future_method"] {
            let route = route_client_notification(&method.into());
            assert_eq!(route, ClientNotificationRoute::Discard, "{method}");
        }
    }
}
