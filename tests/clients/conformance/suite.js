// Runs the official conformance suite, and reads its results.

import { execFile } from "node:child_process";
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";

const SUITE = join(import.meta.dirname, "../node_modules/.bin/conformance");

/** Returns each scenario's checks by scenario name. The suite writes its files to `outputDirectory`. */
export async function runSuite(url, protocolVersion, outputDirectory) {
  rmSync(outputDirectory, { recursive: true, force: true });
  const args = [SUITE, "server", "--url", url, "--requirements", protocolVersion, "--output-dir", outputDirectory];
  // The exit status does not distinguish a failed scenario from a crash.
  const { stdout, stderr } = await promisify(execFile)(process.execPath, args).catch((error) => error);
  if (!stdout.includes("=== SUMMARY ===")) throw new Error(`the suite did not finish:\n${stderr}`);

  const readScenario = (name) => [
    name.match(/^server-(.+)-\d{4}-\d\d-\d\dT/)[1],
    readChecks(join(outputDirectory, name)),
  ];
  return new Map(readdirSync(outputDirectory).map(readScenario));
}

/** Returns a failure if `directory` is empty, which means that the scenario threw. */
function readChecks(directory) {
  const file = join(directory, "checks.json");
  if (existsSync(file)) return JSON.parse(readFileSync(file, "utf8"));
  return [{ id: "finished", status: "FAILURE", errorMessage: "the scenario left no results" }];
}
