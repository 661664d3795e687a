// Compares two runs check by check, because a scenario that fails in both can still regress.

/** Checks that may regress if their scenario's result does not. docs/conformance.md explains each. */
const ACCEPTED_REGRESSIONS = ["server-sse-priming-event", "server-sse-retry-field"];

const SEVERITY = { WARNING: 1, FAILURE: 2 };
const getSeverity = (check) => SEVERITY[check?.status] ?? 0;

export const isPassing = (checks) => checks?.every(({ status }) => status !== "FAILURE") ?? false;

/** Returns the most severe check for each id. `INFO` entries are trace output, so they are skipped. */
function indexChecksById(checks = []) {
  const results = checks.filter(({ status }) => status !== "INFO");
  return new Map(results.toSorted((a, b) => getSeverity(a) - getSeverity(b)).map((check) => [check.id, check]));
}

/** Yields a line for each scenario or check that differs, and whether the difference is a regression. */
export function* findDifferences(direct, proxied) {
  for (const scenario of direct.keys()) {
    const runs = [direct.get(scenario), proxied.get(scenario)];
    const [passesDirectly, passesProxied] = runs.map(isPassing);
    if (passesDirectly !== passesProxied) {
      yield {
        line: `${scenario} passes only ${passesDirectly ? "directly" : "through Toolgate"}`,
        isRegression: passesDirectly,
      };
    }

    const [directChecks, proxiedChecks] = runs.map(indexChecksById);
    for (const id of new Set([...directChecks.keys(), ...proxiedChecks.keys()])) {
      const directCheck = directChecks.get(id);
      const proxiedCheck = proxiedChecks.get(id);
      if (directCheck?.status === proxiedCheck?.status) continue;
      const change = `${scenario}, ${id}: ${directCheck?.status ?? "none"} -> ${proxiedCheck?.status ?? "none"}`;
      yield {
        line: getSeverity(proxiedCheck) > 0 ? `${change} (${proxiedCheck.errorMessage})` : change,
        isRegression: getSeverity(proxiedCheck) > getSeverity(directCheck) && !ACCEPTED_REGRESSIONS.includes(id),
      };
    }
  }
}
