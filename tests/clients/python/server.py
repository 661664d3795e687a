"""A server on the official Python SDK, for both protocol modes. Uses stdio, or HTTP with --http."""

import socket
import sys
from collections import defaultdict
from typing import Annotated

import anyio
import uvicorn
from mcp import types
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve, Sample
from pydantic import BaseModel, Field

NOTE_URI = "note://today"

server = MCPServer("python", log_level="ERROR")
cancellations: defaultdict[str, anyio.Event] = defaultdict(anyio.Event)
# URIs from `resources/subscribe`, which MCPServer does not implement.
subscribed_uris: set[str] = set()


class Person(BaseModel):
    name: str


def request_sample() -> Sample:
    content = types.TextContent(type="text", text="Say a word.")
    return Sample([types.SamplingMessage(role="user", content=content)], max_tokens=9)


def elicit_name() -> Elicit[Person]:
    return Elicit("Who are you?", Person)


@server.tool()
def echo(text: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Text"})]) -> str:
    """Returns its text, which stateless HTTP also carries in a header."""
    return text


@server.tool()
def hidden() -> str:
    """Always succeeds, so only the policy can deny it."""
    return "reached"


@server.tool()
def sample(reply: Annotated[types.CreateMessageResult, Resolve(request_sample)]) -> str:
    """Returns the client's sampling result."""
    return reply.content.text


@server.tool()
def greet(person: Annotated[Person, Resolve(elicit_name)]) -> str:
    """Greets the user by name."""
    return f"Hello, {person.name}"


@server.tool()
def pay(amount: int, person: Annotated[Person, Resolve(elicit_name)]) -> str:
    """Sends a second elicitation, after Toolgate's approval elicitation."""
    return f"{person.name} paid {amount}"


@server.tool()
async def wait(key: str, ctx: Context) -> str:
    """Reports progress, and never finishes."""
    try:
        await ctx.report_progress(1, message="waiting")
        await anyio.sleep_forever()
    finally:
        cancellations[key].set()


@server.tool()
async def await_cancellation(key: str) -> str:
    """Returns after the `wait` call with this `key` is cancelled."""
    await cancellations[key].wait()
    return "cancelled"


@server.tool()
async def touch(ctx: Context) -> str:
    """Notifies subscribers that the note has changed."""
    if ctx.protocol_version >= "2026-07-28":
        await ctx.notify_resource_updated(NOTE_URI)
    elif NOTE_URI in subscribed_uris:
        subscribed_uris.remove(NOTE_URI)
        await ctx.session.send_resource_updated(NOTE_URI)
    return "touched"


@server.resource(NOTE_URI)
def read_note() -> str:
    """A resource for subscription tests."""
    return "Buy milk."


async def handle_subscribe(_context, params: types.SubscribeRequestParams) -> types.EmptyResult:
    subscribed_uris.add(params.uri)
    return types.EmptyResult()


def serve_http() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}/mcp", file=sys.stderr)
    app = server.streamable_http_app()
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


if __name__ == "__main__":
    server._lowlevel_server.add_request_handler(
        "resources/subscribe", types.SubscribeRequestParams, handle_subscribe
    )
    if "--http" in sys.argv:
        serve_http()
    else:
        server.run()
