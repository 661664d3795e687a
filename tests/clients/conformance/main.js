// Entry point of scripts/conformance. Runs the suite against each server, directly and through `toolgate serve`.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { startEverythingServer, startPythonServer, startServe } from "../http.js";
import { targetDirectory } from "../support.js";
import { findDifferences, isPassing } from "./compare.js";
import { runSuite } from "./suite.js";

const [url] = process.argv.slice(2);
const SERVERS = url ? { external: () => url } : { everything: startEverythingServer, python: startPythonServer };
const FILES = { "toolgate.toml": readFileSync(join(import.meta.dirname, "toolgate.toml"), "utf8") };

const formatScore = (run) => `${[...run.values()].filter(isPassing).length} of ${run.size}`;

for (const [name, startServer] of Object.entries(SERVERS)) {
  test(`the ${name} server`, async (t) => {
    const upstream = await startServer(t);
    const proxy = await startServe(t, upstream, FILES);

    for (const protocolVersion of ["2025-11-25", "2026-07-28"]) {
      await t.test(protocolVersion, async (t) => {
        const outputDirectory = join(targetDirectory, "conformance", name, protocolVersion);
        const direct = await runSuite(upstream, protocolVersion, join(outputDirectory, "direct"));
        const proxied = await runSuite(proxy, protocolVersion, join(outputDirectory, "through"));
        t.diagnostic(`scenarios passed: ${formatScore(direct)} directly, ${formatScore(proxied)} through Toolgate`);

        const differences = [...findDifferences(direct, proxied)];
        differences.forEach(({ line }) => t.diagnostic(line));
        const regressions = differences.filter(({ isRegression }) => isRegression).map(({ line }) => line);
        assert.deepEqual(regressions, []);
      });
    }
  });
}
