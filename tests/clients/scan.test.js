import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";

import { startEverythingServer, startPythonServer } from "./http.js";
import { buildNodeServerCommand, buildPythonCommand, createStateFlags, toolgate } from "./support.js";

const FILES = { "toolgate.toml": '[[route]]\ntool = "echo"\non_register = { deny = true }' };

const SERVERS = {
  "a handshake server": [startEverythingServer, buildNodeServerCommand("everything", "stdio")],
  "a stateless server": [startPythonServer, buildPythonCommand("server.py")],
};

function runScan(...upstreamArgs) {
  const args = ["scan", ...createStateFlags(FILES), "--name", "official", "--format", "json", ...upstreamArgs];
  const { status, stdout, stderr } = spawnSync(toolgate, args, { encoding: "utf8" });
  assert.equal(status, 1, stderr);
  return JSON.parse(stdout).capabilities;
}

for (const [label, [startHttpServer, command]] of Object.entries(SERVERS)) {
  test(`scan --url reports the same capabilities as over stdio for ${label}`, async (t) => {
    const report = runScan("--url", await startHttpServer(t));
    assert.deepEqual(report, runScan("--", ...command));
    const denied = report.filter(({ verdict }) => verdict === "deny").map(({ name }) => name);
    assert.deepEqual(denied, ["echo"]);
    assert.ok(report.some(({ kind, verdict }) => kind === "resource" && verdict === "allow"));
  });
}
