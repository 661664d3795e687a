//! The MCP methods that the gateway distinguishes.

use std::fmt;

use smol_str::SmolStr;
use toolgate_core::Kind;

macro_rules! define_methods {
    ($($variant:ident = $name:literal,)*) => {
        /// The `method` of a message. Names are compared exactly, after JSON unescaping.
        #[derive(Clone, Debug, Eq, Hash, PartialEq)]
        pub enum Method {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
            /// Any other name.
            Unknown(SmolStr),
            /// The method of a response, which has no `method` member.
            Absent,
        }

        impl Method {
            /// Returns the serialized method name, which is empty for [`Absent`](Self::Absent).
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Unknown(name) => name,
                    Self::Absent => "",
                }
            }

            /// Returns the kind of capability that the method invokes, if any.
            pub fn invoked_kind(&self) -> Option<Kind> {
                match self {
                    Self::ToolsCall => Some(Kind::Tool),
                    Self::PromptsGet => Some(Kind::Prompt),
                    Self::ResourcesRead => Some(Kind::Resource),
                    _ => None,
                }
            }

            /// Returns whether the result holds the server's capabilities and instructions.
            pub fn is_initialization(&self) -> bool {
                matches!(self, Self::Initialize | Self::ServerDiscover)
            }

            /// Returns whether the method exists only in the handshake protocol mode.
            pub fn requires_handshake(&self) -> bool {
                matches!(
                    self,
                    Self::Initialize
                        | Self::ResourcesSubscribe
                        | Self::ResourcesUnsubscribe
                        | Self::TasksResult
                        | Self::TasksList
                )
            }

            /// Returns whether the method notifies a client that a server's list has changed.
            pub fn is_list_changed(&self) -> bool {
                matches!(
                    self,
                    Self::ToolsListChanged | Self::PromptsListChanged | Self::ResourcesListChanged
                )
            }
        }

        impl From<&str> for Method {
            fn from(name: &str) -> Self {
                match name {
                    $($name => Self::$variant,)*
                    _ => Self::Unknown(name.into()),
                }
            }
        }
    };
}

define_methods! {
    Initialize = "initialize",
    ServerDiscover = "server/discover",
    Ping = "ping",
    LoggingSetLevel = "logging/setLevel",
    CompletionComplete = "completion/complete",
    ToolsList = "tools/list",
    ToolsCall = "tools/call",
    PromptsList = "prompts/list",
    PromptsGet = "prompts/get",
    ResourcesList = "resources/list",
    ResourcesTemplatesList = "resources/templates/list",
    ResourcesRead = "resources/read",
    ResourcesSubscribe = "resources/subscribe",
    ResourcesUnsubscribe = "resources/unsubscribe",
    SubscriptionsListen = "subscriptions/listen",
    TasksGet = "tasks/get",
    TasksResult = "tasks/result",
    TasksUpdate = "tasks/update",
    TasksCancel = "tasks/cancel",
    TasksList = "tasks/list",
    SkillsList = "skills/list",
    SkillsGet = "skills/get",
    ResourcesDirectoryRead = "resources/directory/read",
    SamplingCreateMessage = "sampling/createMessage",
    RootsList = "roots/list",
    ElicitationCreate = "elicitation/create",

    Initialized = "notifications/initialized",
    Cancelled = "notifications/cancelled",
    Progress = "notifications/progress",
    LogMessage = "notifications/message",
    ToolsListChanged = "notifications/tools/list_changed",
    PromptsListChanged = "notifications/prompts/list_changed",
    ResourcesListChanged = "notifications/resources/list_changed",
    RootsListChanged = "notifications/roots/list_changed",
    ResourcesUpdated = "notifications/resources/updated",
    TasksStatus = "notifications/tasks/status",
    TasksUpdated = "notifications/tasks",
    SubscriptionsAcknowledged = "notifications/subscriptions/acknowledged",
    ElicitationComplete = "notifications/elicitation/complete",
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
