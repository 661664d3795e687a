// Denies a call whose `amount` is over a limit.

const SCHEMA = { properties: { limit: { type: "number" } }, additionalProperties: false };
const settings = { limit: 500 };

/** @type {typeof import("toolgate:plugin/lifecycle@0.1.0")} */
export const lifecycle = {
  describe: () => ({ name: "amount-cap", version: "0.1.0", settingsSchema: JSON.stringify(SCHEMA) }),

  configure(text) {
    const entries = Object.entries(JSON.parse(text));
    // The host shows the thrown string to the operator.
    if (entries.some(([key, value]) => key !== "limit" || typeof value !== "number")) {
      throw "the only setting is `limit`, which must be a number";
    }
    Object.assign(settings, Object.fromEntries(entries));
  },
};

/** @type {typeof import("toolgate:plugin/invoke-before@0.1.0")} */
export const invokeBefore = {
  before(call) {
    const { amount = 0 } = JSON.parse(call.arguments);
    if (typeof amount === "number" && amount <= settings.limit) {
      return { verdict: { tag: "continue" }, tags: [], findings: [] };
    }
    const message = `\`amount\` must be a number of at most ${settings.limit}`;
    return {
      verdict: { tag: "deny" },
      tags: [],
      findings: [{ rule: "over-limit", severity: "error", pointer: "/amount", message }],
    };
  },
};
