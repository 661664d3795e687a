"""Compares a recorded JSON value with the current one, allowing additions."""

import json
from typing import Any


def find_differences(expected: Any, actual: Any, path: str) -> list[str]:
    """Returns a message for each part of `expected` that is missing or different in `actual`.

    An object may gain keys. An array may gain elements, but must keep its order.
    """
    if isinstance(expected, dict) and isinstance(actual, dict):
        differences = []
        for key, value in expected.items():
            if key in actual:
                differences += find_differences(value, actual[key], f"{path}/{key}")
            else:
                differences.append(f"{path}/{key}: missing")
        return differences
    if isinstance(expected, list) and isinstance(actual, list):
        return find_array_differences(expected, actual, path)
    if type(expected) is type(actual) and expected == actual:
        return []
    return [f"{path}: expected {json.dumps(expected)}, found {json.dumps(actual)}"]


def find_array_differences(expected: list[Any], actual: list[Any], path: str) -> list[str]:
    """Matches `expected` as a subsequence of `actual`, and reports each unmatched element."""
    differences = []
    next_index = 0
    for index, element in enumerate(expected):
        element_path = f"{path}/{index}"
        candidates = [find_differences(element, item, element_path) for item in actual[next_index:]]
        if [] in candidates:
            next_index += candidates.index([]) + 1
        else:
            missing = [f"{element_path}: missing {json.dumps(element)}"]
            closest = min(candidates or [missing], key=len)
            differences += closest
    return differences
