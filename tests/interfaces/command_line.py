"""Derives the subcommands, flags and positional arguments from the `--help` output."""

import re
from typing import Any

from toolgate import Toolgate

# `--help` omits these aliases, so each is checked by parsing it.
HIDDEN_ALIASES = [
    "audit --tool example",
    "check --name example",
    "explain --name example",
    "pins record --server example",
    "plugin new --lang javascript",
    "run --server example",
    "scan --server example",
]

# The start of an entry: `-o, --output <FILE>`, `--strict`, `[SERVER]...` or `<ID>`.
ENTRY = re.compile(
    r"^(?:(?:  (?P<short>-\w), | {6})(?P<long>--[\w-]+)(?: (?P<value>[<\[]\S+))?"
    r"|  (?P<positional>[<\[]\S+))",
    re.MULTILINE,
)


def describe_command_line(toolgate: Toolgate) -> dict[str, Any]:
    statuses = {
        alias: toolgate.run(*alias.split(), "--help").returncode for alias in HIDDEN_ALIASES
    }
    return {"toolgate": describe_command(toolgate, []), "alias_exit_statuses": statuses}


def describe_command(toolgate: Toolgate, words: list[str]) -> dict[str, Any]:
    result = toolgate.run(*words, "--help")
    result.check_returncode()
    help_text = re.split(r"^Examples?:", result.stdout, flags=re.MULTILINE)[0]

    flags = {}
    positionals = []
    entries = list(ENTRY.finditer(help_text))
    ends = [entry.start() for entry in entries[1:]] + [len(help_text)]
    for entry, end in zip(entries, ends, strict=True):
        attributes = parse_attributes(help_text[entry.end() : end])
        if entry["long"]:
            if entry["short"]:
                attributes["short"] = entry["short"]
            flags[entry["long"]] = attributes | {"value": mask_value_name(entry["value"] or "")}
        else:
            positionals.append(attributes | {"value": mask_value_name(entry["positional"])})

    section = help_text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    names = [name for name in re.findall(r"^  (\S+)", section, re.MULTILINE) if name != "help"]
    subcommands = {name: describe_command(toolgate, [*words, name]) for name in names}
    return {"flags": flags, "positionals": positionals, "subcommands": subcommands}


def mask_value_name(placeholder: str) -> str:
    """Keeps the brackets and ellipsis of `placeholder`, which give the number of values."""
    return re.sub(r"[\w=-]+", "VALUE", placeholder)


def parse_attributes(description: str) -> dict[str, Any]:
    """Extracts the environment variable, default and possible values of one argument."""
    attributes: dict[str, Any] = {}
    unwrapped = " ".join(description.split())
    if match := re.search(r"\[env: (\w+)", unwrapped):
        attributes["env"] = match[1]
    if match := re.search(r"\[default: (.*?)\]", unwrapped):
        attributes["default"] = match[1]
    if match := re.search(r"\[possible values: (.*?)\]", unwrapped):
        attributes["values"] = sorted(match[1].split(", "))
    elif value_list := description.partition("Possible values:")[2]:
        attributes["values"] = sorted(re.findall(r"^ +- ([\w-]+)", value_list, re.MULTILINE))
    return attributes
