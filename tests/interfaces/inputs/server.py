"""A stdio MCP server for the catalog in `bank.json`. Every other result contains a credential."""

import json
import sys
from pathlib import Path

CATALOG = json.loads(Path("bank.json").read_text())
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}, "prompts": {}, "resources": {"subscribe": True}},
        "serverInfo": {"name": "bank", "version": "1"},
        "instructions": CATALOG["instructions"],
    },
    "tools/list": {"tools": CATALOG["tools"]},
    "prompts/list": {"prompts": CATALOG["prompts"]},
    "resources/list": {"resources": CATALOG["resources"]},
    "resources/templates/list": {"resourceTemplates": CATALOG["resourceTemplates"]},
}
CALL_RESULT = {"content": [{"type": "text", "text": "The key is acme-1234."}]}

for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = RESULTS.get(request["method"], CALL_RESULT)
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
