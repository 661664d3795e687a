import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import {
  buildNodeServerCommand,
  buildRunCommand,
  connectClient,
  createDirectory,
  createStateFlags,
} from "./support.js";

const CONFIGURATIONS = {
  "the allowlist": {
    "toolgate.toml": '[[plugin]]\nsource = "builtin:allowlist"\nsettings = { deny = ["write_*"] }',
  },
  Cedar: {
    "toolgate.toml": '[policy]\nfiles = ["policy.cedar"]',
    "policy.cedar": `permit (principal, action, resource);
      forbid (principal, action, resource == Tool::"write_file");`,
  },
};

for (const [label, files] of Object.entries(CONFIGURATIONS)) {
  test(`${label} hides write_file, and allows reads`, async (t) => {
    const root = createDirectory({ "note.txt": "hello" });
    const write = { name: "write_file", arguments: { path: join(root, "new.txt"), content: "x" } };
    const client = await connectClient(
      t,
      buildRunCommand(createStateFlags(files), buildNodeServerCommand("filesystem", root)),
    );
    const direct = await connectClient(t, buildNodeServerCommand("filesystem", root));

    await assert.rejects(client.callTool(write), { code: -32602 });
    const expectedTools = (await direct.listTools()).tools.filter((tool) => tool.name !== "write_file");
    assert.deepEqual((await client.listTools()).tools, expectedTools);
    await assert.rejects(client.callTool(write), { code: -32602 });
    assert.equal(existsSync(write.arguments.path), false);

    const read = { name: "read_text_file", arguments: { path: join(root, "note.txt") } };
    assert.equal((await client.callTool(read)).content[0].text, "hello");

    // The server accepts the same call directly, so the denial came from Toolgate.
    await direct.callTool(write);
    assert.equal(existsSync(write.arguments.path), true);
  });
}
