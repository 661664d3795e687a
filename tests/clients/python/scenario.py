"""The scenario that sdks.test.js describes, with the official Python SDK's client."""

import asyncio
import json
import sys
import uuid
import warnings

from mcp import Client, MCPDeprecationWarning, MCPError, StdioServerParameters, types

NOTE_URI = "note://today"


class Scenario:
    def __init__(self, protocol_version: str, server: str | StdioServerParameters):
        self.is_stateless = protocol_version == "2026-07-28"
        self.elicitations: list[str] = []
        self.updates: asyncio.Queue[str] = asyncio.Queue()
        self.client = Client(
            server,
            mode="auto" if self.is_stateless else "legacy",
            sampling_callback=self.on_sampling,
            elicitation_callback=self.on_elicitation,
            message_handler=self.on_message,
        )

    async def on_sampling(self, _context, _params) -> types.CreateMessageResult:
        content = types.TextContent(type="text", text="sampled")
        return types.CreateMessageResult(role="assistant", model="none", content=content)

    async def on_elicitation(self, _context, params) -> types.ElicitResult:
        self.elicitations.append(params.message)
        if "900" in params.message:
            return types.ElicitResult(action="decline")
        return types.ElicitResult(action="accept", content={"name": "Ada"})

    async def on_message(self, message) -> None:
        if isinstance(message, types.ResourceUpdatedNotification):
            self.updates.put_nowait(message.params.uri)

    async def call_tool(self, name: str, **arguments) -> str | int:
        try:
            return (await self.client.call_tool(name, arguments)).content[0].text
        except MCPError as error:
            return error.code

    async def cancel_on_progress(self) -> list[str | int]:
        key = str(uuid.uuid4())
        progress_messages = asyncio.Queue()

        async def on_progress(_progress, _total, message):
            progress_messages.put_nowait(message)

        pending_call = asyncio.create_task(
            self.client.call_tool("wait", {"key": key}, progress_callback=on_progress)
        )
        progress_message = await progress_messages.get()
        pending_call.cancel()
        return [progress_message, await self.call_tool("await_cancellation", key=key)]

    async def wait_for_resource_update(self) -> str:
        if self.is_stateless:
            async with self.client.listen(resource_subscriptions=[NOTE_URI]) as subscription:
                await self.call_tool("touch")
                return (await anext(subscription)).uri
        await self.client.subscribe_resource(NOTE_URI)
        await self.call_tool("touch")
        return await self.updates.get()

    async def run(self) -> dict:
        async with self.client:
            return {
                "protocolVersion": self.client.protocol_version,
                "tools": [tool.name for tool in (await self.client.list_tools()).tools],
                "echo": await self.call_tool("echo", text="héllo"),
                "hidden": await self.call_tool("hidden"),
                "sampling": await self.call_tool("sample"),
                "elicitation": await self.call_tool("greet"),
                "approved": await self.call_tool("pay", amount=5),
                "declined": await self.call_tool("pay", amount=900),
                "cancellation": await self.cancel_on_progress(),
                "updated": await self.wait_for_resource_update(),
                "elicitations": self.elicitations,
            }


if __name__ == "__main__":
    # The `initialize` handshake is deprecated, but the scenario tests it.
    warnings.simplefilter("ignore", MCPDeprecationWarning)
    protocol_version, target, *args = sys.argv[1:]
    server = StdioServerParameters(command=target, args=args) if args else target
    print(json.dumps(asyncio.run(Scenario(protocol_version, server).run())))
