import assert from "node:assert/strict";
import { test } from "node:test";

import { CreateMessageRequestSchema, ListRootsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

import { startEverythingServer, startServe } from "./http.js";
import { buildNodeServerCommand, buildRunCommand, connectClient, createStateFlags } from "./support.js";

function registerHandlers(client) {
  client.setRequestHandler(ListRootsRequestSchema, () => ({ roots: [] }));
  client.setRequestHandler(CreateMessageRequestSchema, () => ({
    role: "assistant",
    model: "none",
    content: { type: "text", text: "sampled" },
  }));
}

async function runScenario(client) {
  const { resources } = await client.listResources();
  return {
    instructions: client.getInstructions(),
    tools: await client.listTools(),
    prompts: await client.listPrompts(),
    templates: await client.listResourceTemplates(),
    resources,
    read: await client.readResource({ uri: resources[0].uri }),
    prompt: await client.getPrompt({ name: "args-prompt", arguments: { city: "Oslo" } }),
    completion: await client.complete({
      ref: { type: "ref/prompt", name: "completable-prompt" },
      argument: { name: "department", value: "E" },
    }),
    sampling: await client.callTool({ name: "trigger-sampling-request", arguments: { prompt: "hi" } }),
  };
}

test("server-everything returns the same results directly and through Toolgate", async (t) => {
  const collectResults = async (t, peer) =>
    runScenario(await connectClient(t, peer, { roots: {}, sampling: {} }, registerHandlers));
  const upstreams = {
    stdio: [process.execPath, ...buildNodeServerCommand("everything", "stdio")],
    HTTP: await startEverythingServer(t),
  };
  const direct = await collectResults(t, upstreams.stdio);
  assert.match(direct.sampling.content[0].text, /sampled/);

  for (const [transport, upstream] of Object.entries(upstreams)) {
    await t.test(`run, to ${transport}`, async (t) => {
      assert.deepEqual(await collectResults(t, buildRunCommand(createStateFlags(), upstream)), direct);
    });
    await t.test(`serve, to ${transport}`, async (t) => {
      assert.deepEqual(await collectResults(t, await startServe(t, upstream)), direct);
    });
  }
});
