// Starts HTTP servers, each on a free port of 127.0.0.1, until the test `t` ends.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";

import { buildNodeServerCommand, buildPythonCommand, createStateFlags, toolgate } from "./support.js";

/** Spawns `command`, and returns the URL that it logs on stderr. */
function startListener(t, [command, ...args]) {
  const child = spawn(command, args, { stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(child, "exit");
  t.after(() => child.kill() && exited);
  return new Promise((resolve, reject) => {
    let stderr = "";
    child.stderr.on("data", (text) => {
      stderr += text;
      const [, url] = stderr.match(/listening on (http:\S+)\n/) ?? [];
      if (url) resolve(url);
    });
    exited.then(() => reject(new Error(`${command} exited before listening:\n${stderr}`)), reject);
  });
}

export function startEverythingServer(t) {
  const preload = ["--import", join(import.meta.dirname, "loopback.js")];
  return startListener(t, [process.execPath, ...preload, ...buildNodeServerCommand("everything", "streamableHttp")]);
}

export function startPythonServer(t) {
  return startListener(t, buildPythonCommand("server.py", "--http"));
}

/** Starts `toolgate serve` in front of `upstream`, which is a URL or a command. */
export function startServe(t, upstream, files = {}) {
  const manifest = `${files["toolgate.toml"] ?? ""}
    [[server]]
    name = "official"
    ${Array.isArray(upstream) ? "command" : "url"} = ${JSON.stringify(upstream)}`;
  const flags = createStateFlags({ ...files, "toolgate.toml": manifest });
  return startListener(t, [toolgate, "serve", ...flags, "--listen", "127.0.0.1:0"]);
}
