"""Runs every command that has JSON, JSON Lines or SARIF output on the files in `inputs/`."""

import json
import shlex
from typing import Any

from metrics import INITIALIZE_PARAMS
from toolgate import Toolgate

# Keys whose values are prose, times, random ids, or digests that cover the built-in plugins' code.
MASKED_KEYS = {
    "approval",
    "config",
    "error",
    "expires",
    "message",
    "micros",
    "reason",
    "since",
    "time",
}

CREDENTIAL_ARGUMENTS = '{"note": "acme-1234"}'
EXPLAIN = "explain --catalog bank.json --claims claims.json --format json"
READ_ONLY_COMMANDS = [
    "scan bank.json --format json",
    "scan bank.json --format sarif",
    f"{EXPLAIN} --tool get_balance",
    f"{EXPLAIN} --tool close_account",
    f"{EXPLAIN} --tool delete_account",
    f"{EXPLAIN} --tool count_words",
    f"{EXPLAIN} --tool unlisted",
    f"{EXPLAIN} --tool transfer --arguments '{{\"amount\": 900}}'",
    f"{EXPLAIN} --tool transfer --arguments '{{\"amount\": 5}}'",
    f"{EXPLAIN} --tool transfer --arguments '{{}}'",
    f"{EXPLAIN} --tool get_balance --arguments '{CREDENTIAL_ARGUMENTS}'",
    f"{EXPLAIN} --prompt summarize",
    f"{EXPLAIN} --resource bank://rates",
    f"{EXPLAIN} --tool close_account --manifest monitor.toml",
    f"{EXPLAIN} --tool get_balance --arguments '{CREDENTIAL_ARGUMENTS}' --manifest monitor.toml",
    "audit records.jsonl --format json",
    "audit records.jsonl --format json --would",
    "audit records.jsonl --format json --records",
    "plugin inspect contract-0.1.wasm --format json",
]

TRACE = {"traceparent": "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01"}
LARGE_TRANSFER = {"name": "transfer", "arguments": {"amount": 900}}
SESSION_REQUESTS: list[tuple[str, dict[str, Any]]] = [
    ("tools/list", {}),
    ("prompts/list", {}),
    ("resources/list", {}),
    ("resources/templates/list", {}),
    ("tools/call", {"name": "get_balance", "arguments": {}, "_meta": TRACE}),
    ("tools/call", {"name": "get_balance", "arguments": {"note": "acme-1234"}}),
    ("tools/call", {"name": "close_account", "arguments": {}}),
    ("tools/call", {"name": "count_words", "arguments": {}}),
    ("tools/call", LARGE_TRANSFER),
    ("resources/subscribe", {"uri": "bank://secrets"}),
]


class Recorder:
    """Collects the exit status and masked output of each command, by a label and its arguments."""

    def __init__(self, toolgate: Toolgate) -> None:
        self.toolgate = toolgate
        self.results: dict[str, Any] = {}

    def record_command(self, label: str, command: str) -> Any:
        """Returns the unmasked output, which is `None` for a command that prints text."""
        arguments = shlex.split(command)
        if "--manifest" not in arguments:
            arguments += ["--manifest", "toolgate.toml"]
        result = self.toolgate.run(*arguments)
        output = None
        if "--records" in arguments:
            output = [json.loads(line) for line in result.stdout.splitlines()]
        elif "--format" in arguments and result.stdout:
            output = json.loads(result.stdout)
        self.record_output(f"{label}: {command}", result.returncode, output)
        return output

    def record_session(
        self, label: str, manifest: str, requests: list[tuple[str, dict[str, Any]]]
    ) -> None:
        """Sends `requests` through `run` one at a time, and records the responses."""
        server = ["--name", "bank", "--", "python3", "server.py"]
        with self.toolgate.start("run", "--log", "off", "--manifest", manifest, *server) as process:
            assert process.stdin and process.stdout
            responses = []
            for index, (method, params) in enumerate(
                [("initialize", INITIALIZE_PARAMS), *requests]
            ):
                request = {"jsonrpc": "2.0", "id": index, "method": method, "params": params}
                print(json.dumps(request), file=process.stdin, flush=True)
                while "id" not in (message := json.loads(process.stdout.readline())):
                    pass
                responses.append(message)
                if method == "initialize":
                    notification = {"jsonrpc": "2.0", "method": "notifications/initialized"}
                    print(json.dumps(notification), file=process.stdin, flush=True)
            process.stdin.close()
            self.record_output(f"{label}: run", process.wait(), responses)

    def record_output(self, name: str, exit_status: int, output: Any) -> None:
        self.results[name] = {"exit_status": exit_status, "output": mask_value(output, "")}


def describe_outputs(toolgate: Toolgate) -> dict[str, Any]:
    recorder = Recorder(toolgate)
    for command in READ_ONLY_COMMANDS:
        recorder.record_command("no state", command)

    recorder.record_command("first catalog", "pins record bank.json")
    recorder.record_session("first catalog", "toolgate.toml", SESSION_REQUESTS)
    pending = recorder.record_command("pending approval", "approvals list --format json")
    for approval in pending["approvals"]:
        toolgate.run("approvals", "grant", approval["id"]).check_returncode()
    recorder.record_command("granted approval", "approvals list --format json")
    recorder.record_session("granted approval", "toolgate.toml", [("tools/call", LARGE_TRANSFER)])
    denied_call = ("tools/call", {"name": "close_account", "arguments": {}})
    recorder.record_session("monitor mode", "monitor.toml", [denied_call])

    for command in [
        "pins record bank-changed.json",
        "scan bank-changed.json --format json",
        "explain --catalog bank-changed.json --claims claims.json --format json --tool get_balance",
        "pins list --format json",
        "pins diff --format json",
        "pins lock --output toolgate.lock",
        "pins approve bank get_balance",
        "pins diff --format json --manifest locked.toml",
        "pins revoke bank transfer",
        "pins list bank --format json",
    ]:
        recorder.record_command("changed catalog", command)

    lockfile = (toolgate.working_directory / "toolgate.lock").read_text()
    return recorder.results | {
        "toolgate.lock": json.loads(lockfile),
        "audit.jsonl": read_audit_records(toolgate),
    }


def read_audit_records(toolgate: Toolgate) -> dict[str, list[Any]]:
    """Returns the distinct masked records of each phase. Repetition depends on caching."""
    records_by_phase: dict[str, list[Any]] = {}
    for line in (toolgate.working_directory / "audit.jsonl").read_text().splitlines():
        record = mask_value(json.loads(line), "")
        records = records_by_phase.setdefault(record["phase"], [])
        if record not in records:
            records.append(record)
    return records_by_phase


def mask_value(value: Any, path: str) -> Any:
    """Replaces each scalar that may vary between runs or builds with the name of its type."""
    if isinstance(value, dict):
        return {key: mask_value(member, f"{path}/{key}") for key, member in value.items()}
    if isinstance(value, list):
        return [mask_value(element, path) for element in value]
    if value is not None and is_variable(value, path):
        return f"<{type(value).__name__}>"
    return value


def is_variable(value: Any, path: str) -> bool:
    parent, _, key = path.rpartition("/")
    if parent == "/verdicts":
        return False
    if key in {"grounds", "would"}:
        # These hold either an id or a sentence.
        return " " in value
    return key in MASKED_KEYS or path.endswith(
        (
            "/approval_id",
            "/approvals/id",
            "/caller",  # The caller and subject depend on the local user.
            "/driver/version",
            "/manifest_entry",
            "/message/text",
            "/subject",
            "/tools/description",  # The description of `toolgate_status` is prose.
        )
    )
