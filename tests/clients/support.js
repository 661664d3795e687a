// Connects the official SDK client to an official server, with or without Toolgate between them.

import { mkdirSync, mkdtempDisposableSync, mkdtempSync, realpathSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

export const targetDirectory = join(import.meta.dirname, "../../target");
export const toolgate = process.env.TOOLGATE_BIN ?? join(targetDirectory, "debug/toolgate-under-test");

export function buildNodeServerCommand(name, ...args) {
  return [join(import.meta.dirname, `node_modules/.bin/mcp-server-${name}`), ...args];
}

export function buildPythonCommand(script, ...args) {
  return [join(targetDirectory, "clients/venv/bin/python"), join(import.meta.dirname, "python", script), ...args];
}

// The directory outlives each test, because Toolgate writes its log there until it is stopped.
const tempDirectory = mkdtempDisposableSync(join(realpathSync(tmpdir()), "toolgate-"));
process.once("exit", () => tempDirectory.remove());

/** Creates a temporary directory that contains `files`. */
export function createDirectory(files = {}) {
  const path = mkdtempSync(join(tempDirectory.path, "test-"));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(path, name), text);
  return path;
}

/** Creates a state directory that contains `files` and a manifest, and returns the flags that select both. */
export function createStateFlags(files = {}) {
  const directory = createDirectory({ "toolgate.toml": "", ...files });
  mkdirSync(join(targetDirectory, "test-cache"), { recursive: true, mode: 0o700 });
  symlinkSync(join(targetDirectory, "test-cache"), join(directory, "cache"));
  return ["--manifest", join(directory, "toolgate.toml"), "--state-dir", directory];
}

/** Builds the command for `toolgate run` in front of `upstream`, which is a URL or a command. */
export function buildRunCommand(flags, upstream) {
  const upstreamArgs = Array.isArray(upstream) ? ["--", ...upstream] : ["--url", upstream];
  return [toolgate, "run", ...flags, "--name", "official", ...upstreamArgs];
}

/** Connects a client to `peer`, which is a URL or a command. */
export async function connectClient(t, peer, capabilities = {}, configureClient = () => {}) {
  const client = new Client({ name: "tests", version: "1" }, { capabilities });
  configureClient(client);
  await client.connect(
    Array.isArray(peer)
      ? new StdioClientTransport({ command: peer[0], args: peer.slice(1), stderr: "ignore" })
      : new StreamableHTTPClientTransport(new URL(peer)),
  );
  t.after(() => client.close());
  return client;
}
