// The scenario that sdks.test.js describes, with the official TypeScript SDK's client.

import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const NOTE_URI = "note://today";

const [protocolVersion, target, ...args] = process.argv.slice(2);
const isStateless = protocolVersion === "2026-07-28";
const elicitations = [];
const notifications = new EventEmitter();

const client = new Client(
  { name: "scenario", version: "1" },
  {
    capabilities: { sampling: {}, elicitation: { form: {} } },
    versionNegotiation: { mode: isStateless ? "auto" : "legacy" },
  },
);
client.setRequestHandler("sampling/createMessage", () => ({
  role: "assistant",
  model: "none",
  content: { type: "text", text: "sampled" },
}));
client.setRequestHandler("elicitation/create", ({ params: { message } }) => {
  elicitations.push(message);
  return message.includes("900") ? { action: "decline" } : { action: "accept", content: { name: "Ada" } };
});
client.setNotificationHandler("notifications/resources/updated", ({ params }) =>
  notifications.emit("update", params.uri),
);

function callTool(name, input = {}, options = {}) {
  return client.callTool({ name, arguments: input }, options).then(
    (result) => result.content[0].text,
    (error) => error.code,
  );
}

async function cancelOnProgress() {
  const key = randomUUID();
  const controller = new AbortController();
  const { signal } = controller;
  await callTool("wait", { key }, { signal, onprogress: ({ message }) => controller.abort(message) });
  return [signal.reason, await callTool("await_cancellation", { key })];
}

async function waitForResourceUpdate() {
  await (isStateless
    ? client.listen({ resourceSubscriptions: [NOTE_URI] })
    : client.subscribeResource({ uri: NOTE_URI }));
  const [[uri]] = await Promise.all([once(notifications, "update"), callTool("touch")]);
  return uri;
}

await client.connect(
  args.length > 0
    ? new StdioClientTransport({ command: target, args })
    : new StreamableHTTPClientTransport(new URL(target)),
);
const results = {
  protocolVersion: client.getNegotiatedProtocolVersion(),
  tools: (await client.listTools()).tools.map((tool) => tool.name),
  echo: await callTool("echo", { text: "héllo" }),
  hidden: await callTool("hidden"),
  sampling: await callTool("sample"),
  elicitation: await callTool("greet"),
  approved: await callTool("pay", { amount: 5 }),
  declined: await callTool("pay", { amount: 900 }),
  cancellation: await cancelOnProgress(),
  updated: await waitForResourceUpdate(),
  elicitations,
};
await client.close();
console.log(JSON.stringify(results));
