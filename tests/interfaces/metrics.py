"""Derives the metrics' names, types and labels from a running `serve`."""

import json
import re
import signal
import socket
import time
from http.client import HTTPConnection
from typing import Any

from toolgate import TIMEOUT_SECONDS, Toolgate

INITIALIZE_PARAMS = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "interfaces", "version": "1"},
}


def describe_metrics(toolgate: Toolgate) -> dict[str, Any]:
    exposition = collect_metrics(toolgate)
    samples: dict[str, set[str]] = {}
    for name, labels in re.findall(r"^(\w+)(\{.*\})? ", exposition, re.MULTILINE):
        samples.setdefault(name, set()).update(re.findall(r'(\w+)="[^"]*"', labels))
    return {
        "types": dict(re.findall(r"^# TYPE (\w+) (\w+)", exposition, re.MULTILINE)),
        "labels": {name: sorted(labels) for name, labels in samples.items()},
    }


def collect_metrics(toolgate: Toolgate) -> str:
    """Returns `/metrics` after a decision and a reload, so that every family has a sample."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        admin_address = f"127.0.0.1:{listener.getsockname()[1]}"
    addresses = ["--listen", "127.0.0.1:0", "--admin", admin_address]
    with toolgate.start("serve", "--manifest", "toolgate.toml", *addresses) as process:
        log = ""
        while not (match := re.search(r"listening on http://([\d.:]+)/mcp/bank", log)):
            if not (process.stderr and (line := process.stderr.readline())):
                raise RuntimeError(f"`serve` exited before listening:\n{log}")
            log += line
        list_tools(HTTPConnection(match[1], timeout=TIMEOUT_SECONDS))
        process.send_signal(signal.SIGHUP)

        admin = HTTPConnection(admin_address, timeout=TIMEOUT_SECONDS)
        while True:
            admin.request("GET", "/metrics")
            exposition = admin.getresponse().read().decode()
            if 'outcome="ok"' in exposition:
                return exposition
            time.sleep(0.1)


def list_tools(connection: HTTPConnection) -> None:
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    messages: list[dict[str, Any]] = [
        {"id": 1, "method": "initialize", "params": INITIALIZE_PARAMS},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/list"},
    ]
    for message in messages:
        connection.request("POST", "/mcp/bank", json.dumps({"jsonrpc": "2.0"} | message), headers)
        response = connection.getresponse()
        response.read()
        if session_id := response.getheader("mcp-session-id"):
            headers["mcp-session-id"] = session_id
