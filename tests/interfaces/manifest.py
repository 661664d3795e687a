"""Derives the manifest's keys and the built-in plugins' settings from their JSON Schemas."""

import json
from collections import defaultdict
from typing import Any

from toolgate import Toolgate

BUILTIN_PLUGINS = ["allowlist", "injection-scan", "redact", "risk-tag", "schema-lint"]


def describe_manifest(toolgate: Toolgate) -> dict[str, Any]:
    plugin_settings = {}
    for name in BUILTIN_PLUGINS:
        result = toolgate.run("plugin", "inspect", f"builtin:{name}", "--format", "json")
        plugin_settings[name] = flatten_schema(json.loads(result.stdout)["settings_schema"] or {})
    keys = flatten_schema(json.loads(toolgate.run("schema").stdout))
    return {"keys": keys, "plugin_settings": plugin_settings}


def flatten_schema(root: dict[str, Any]) -> dict[str, list[str]]:
    """Returns the accepted types and the JSON-encoded enum values of each dotted key."""
    accepted: defaultdict[str, set[str]] = defaultdict(set)

    def visit_schema(schema: Any, key: str) -> None:
        if isinstance(schema, bool):
            if schema:
                accepted[key].add("any")
            return
        types = schema.get("type", [])
        accepted[key].update([types] if isinstance(types, str) else types)
        values = [schema["const"]] if "const" in schema else schema.get("enum", [])
        accepted[key].update(json.dumps(value) for value in values)

        if "$ref" in schema:
            _, section, name = schema["$ref"].split("/")
            visit_schema(root[section][name], key)
        for keyword in ["allOf", "anyOf", "oneOf"]:
            for alternative in schema.get(keyword, []):
                visit_schema(alternative, key)
        for name, property_schema in schema.get("properties", {}).items():
            visit_schema(property_schema, f"{key}.{name}")
        visit_schema(schema.get("additionalProperties", False), f"{key}.*")
        visit_schema(schema.get("items", False), f"{key}[]")

    visit_schema(root, "")
    # TOML has no null: it appears in the schema only as a trace of Rust's `Option`.
    return {key[1:]: sorted(types - {"null"}) for key, types in accepted.items() if key}
