"""Denies a call whose `amount` is over a limit."""

import json

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports.lifecycle import Description
from wit_world.imports.types import Answer, Call, Finding, Severity, Verdict_Continue, Verdict_Deny

SCHEMA = {"properties": {"limit": {"type": "number"}}, "additionalProperties": False}
settings: dict[str, float] = {"limit": 500}


def is_number(value: object) -> bool:
    return type(value) in (int, float)


class Lifecycle(exports.Lifecycle):
    def describe(self) -> Description:
        return Description("amount-cap", "0.1.0", json.dumps(SCHEMA))

    def configure(self, text: str) -> None:
        overrides = json.loads(text)
        if any(key not in settings or not is_number(value) for key, value in overrides.items()):
            raise Err("the only setting is `limit`, which must be a number")
        settings.update(overrides)


class InvokeBefore(exports.InvokeBefore):
    def before(self, call: Call) -> Answer:
        amount = json.loads(call.arguments).get("amount", 0)
        if is_number(amount) and amount <= settings["limit"]:
            return Answer(Verdict_Continue(), [], [])
        message = f"`amount` must be a number of at most {settings['limit']}"
        finding = Finding("over-limit", Severity.ERROR, "/amount", message, None)
        return Answer(Verdict_Deny(), [], [finding])
