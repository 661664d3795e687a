//! A gateway on `rmcp` that embeds Toolgate, in front of one stdio server's tools.
//!
//! `rmcp-gateway MANIFEST STATE_DIR SERVER_NAME COMMAND...`

use anyhow::{Result, bail};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ErrorCode, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, RunningService};
use rmcp::transport::{TokioChildProcess, stdio};
use rmcp::{ErrorData, RoleClient, RoleServer, ServerHandler, ServiceError, ServiceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::process::Command;
use tokio::sync::Mutex;
use toolgate::{Call, Caller, Catalog, Host, Json, Kind, Listing, Manifest, Refusal, Reply, State};

struct Gateway {
    host: Host,
    caller: Caller,
    server: RunningService<RoleClient, ()>,
    catalog: Mutex<Catalog>,
}

impl Gateway {
    /// Fetches the list for each request, which detects an unannounced change at once. A busier gateway would
    /// keep a catalog for `register.max_age`.
    async fn fetch_catalog(&self) -> Result<Catalog, ErrorData> {
        let mut catalog = self.catalog.lock().await;
        let tools = self.server.list_all_tools().await.map_err(to_internal_error)?;
        let tools = tools.iter().map(serialize_json).collect::<Result<Vec<_>, _>>()?;
        let listing = catalog.listing().clone().with(Kind::Tool, tools);
        *catalog = self.host.update(&catalog, listing).await.map_err(to_internal_error)?;
        Ok(catalog.clone())
    }
}

impl ServerHandler for Gateway {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let catalog = self.fetch_catalog().await?;
        let list = self.host.list(&catalog, &self.caller, Kind::Tool).map_err(to_internal_error)?;
        Ok(ListToolsResult::with_all_items(deserialize_json(&list.to_json())?))
    }

    async fn call_tool(
        &self,
        mut request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = serialize_json(&request.arguments.take().unwrap_or_default())?;
        let call = Call::tool(request.name.clone(), arguments);
        let permit = self.host.before(&self.fetch_catalog().await?, &self.caller, &call).await;
        let permit = permit.map_err(|refusal| to_denial_error(&call, refusal))?;

        (request.arguments, request.meta) =
            (deserialize_json(permit.arguments())?, Some(context.meta));
        let reply = match self.server.call_tool(request).await {
            Ok(result) => Reply::Success(serialize_json(&result)?),
            Err(ServiceError::McpError(error)) => Reply::Failure(serialize_json(&error)?),
            Err(error) => return Err(to_internal_error(error)),
        };
        match self
            .host
            .after(&permit, reply)
            .await
            .map_err(|refusal| to_denial_error(&call, refusal))?
        {
            Reply::Success(result) => Ok(CallToolResponse::Complete(deserialize_json(&result)?)),
            Reply::Failure(error) => Err(deserialize_json(&error)?),
        }
    }
}

fn to_denial_error(call: &Call, refusal: Refusal) -> ErrorData {
    match refusal {
        Refusal::Hidden(_) => {
            ErrorData::invalid_params(format!("Unknown tool: {}", call.name()), None)
        }
        _ => ErrorData::new(ErrorCode(403), refusal.to_string(), None),
    }
}

fn serialize_json(value: &impl Serialize) -> Result<Json, ErrorData> {
    serde_json::to_value(value).map(Json::from).map_err(to_internal_error)
}

fn deserialize_json<T: DeserializeOwned>(json: &Json) -> Result<T, ErrorData> {
    serde_json::from_str(json.text()).map_err(to_internal_error)
}

fn to_internal_error(error: impl ToString) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [manifest, state, name, program, arguments @ ..] = arguments.as_slice() else {
        bail!("usage: rmcp-gateway MANIFEST STATE_DIR SERVER_NAME COMMAND...");
    };
    let host = Host::builder().manifest(Manifest::load(manifest)?).state(State::at(state));
    let host = host.build().await?;

    let mut command = Command::new(program);
    command.args(arguments);
    let server = ().serve(TokioChildProcess::new(command)?).await?;
    let catalog = host.register(Listing::new(name)).await?.into();
    let gateway = Gateway { host, caller: Caller::named("local"), server, catalog };
    gateway.serve(stdio()).await?.waiting().await?;
    Ok(())
}
