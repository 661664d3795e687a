// Runs one scenario with each official SDK's client against python/server.py, for every front end,
// upstream transport and protocol version.
//
// Each client runs as `scenario PROTOCOL_VERSION (URL | COMMAND ARGUMENT...)`, and prints its results as JSON.
// A call's result is its text or its error code. The client declines an elicitation that contains 900, and
// accepts any other with the name Ada.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { describe, test } from "node:test";
import { promisify } from "node:util";

import { startPythonServer, startServe } from "./http.js";
import { buildPythonCommand, buildRunCommand, createStateFlags, targetDirectory } from "./support.js";

const SCENARIOS = {
  TypeScript: [process.execPath, join(import.meta.dirname, "typescript/scenario.js")],
  Python: buildPythonCommand("scenario.py"),
  Rust: [join(targetDirectory, "clients/rust/debug/scenario")],
};

const FILES = {
  "toolgate.toml": '[policy]\nfiles = ["policy.cedar"]',
  "policy.cedar": `permit (principal, action, resource);
    forbid (principal, action, resource == Tool::"hidden");
    forbid (principal, action, resource == Tool::"pay") unless { context.approved };`,
};

const FRONT_ENDS = {
  run: (_, upstream) => buildRunCommand(createStateFlags(FILES), upstream),
  serve: async (t, upstream) => [await startServe(t, upstream, FILES)],
};

/** Makes a lost message fail its test, which would otherwise hang. */
const timeout = 120_000;

async function checkScenario(protocolVersion, [command, ...args]) {
  const { stdout } = await promisify(execFile)(command, args, { timeout });
  const { elicitations, ...results } = JSON.parse(stdout);
  assert.deepEqual(results, {
    protocolVersion,
    tools: ["echo", "sample", "greet", "pay", "wait", "await_cancellation", "touch"],
    echo: "héllo",
    hidden: -32602,
    sampling: "sampled",
    elicitation: "Hello, Ada",
    approved: "Ada paid 5",
    declined: 403,
    cancellation: ["waiting", "cancelled"],
    updated: "note://today",
  });
  assert.deepEqual(
    elicitations.map((message) => message.replace(/^Toolgate: allow .*pay.*\n/, "Allow ")),
    ["Who are you?", "Allow /amount: 5", "Who are you?", "Allow /amount: 900"],
  );
}

async function checkAllTransports(t, scenario) {
  const upstreams = { stdio: buildPythonCommand("server.py"), HTTP: await startPythonServer(t) };
  for (const [transport, upstream] of Object.entries(upstreams)) {
    for (const [frontEnd, startFrontEnd] of Object.entries(FRONT_ENDS)) {
      for (const protocolVersion of ["2025-11-25", "2026-07-28"]) {
        await t.test(`${frontEnd}, to ${transport}, in ${protocolVersion}`, async (t) => {
          await checkScenario(protocolVersion, [...scenario, protocolVersion, ...(await startFrontEnd(t, upstream))]);
        });
      }
    }
  }
}

describe("the official SDK clients", { concurrency: true }, () => {
  for (const [sdk, scenario] of Object.entries(SCENARIOS)) test(sdk, (t) => checkAllTransports(t, scenario));
});
