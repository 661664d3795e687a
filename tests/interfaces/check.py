"""Checks that the command still has every released interface in `recorded/`. Additions pass.

The command is `TOOLGATE_BIN`, or else the binary that `scripts/test` builds. Use `--record` only
with the binary of a release.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from command_line import describe_command_line
from comparison import find_differences
from manifest import describe_manifest
from metrics import describe_metrics
from outputs import describe_outputs
from toolgate import DIRECTORY, Toolgate

INTERFACES = {
    "command_line": describe_command_line,
    "manifest": describe_manifest,
    "metrics": describe_metrics,
    "outputs": describe_outputs,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true", help="overwrite the recording")
    options = parser.parse_args()
    default_binary = DIRECTORY / "../../target/debug/toolgate-under-test"
    binary = Path(os.environ.get("TOOLGATE_BIN", default_binary)).resolve()
    if not binary.is_file():
        parser.error(f"`{binary}` does not exist; run scripts/test, or set TOOLGATE_BIN")

    differences: list[str] = []
    for name, describe in INTERFACES.items():
        with tempfile.TemporaryDirectory() as working_directory:
            actual = describe(Toolgate(binary, Path(working_directory)))
        recording = DIRECTORY / "recorded" / f"{name}.json"
        if options.record:
            recording.write_text(json.dumps(actual, indent=1, sort_keys=True) + "\n")
        else:
            differences += find_differences(json.loads(recording.read_text()), actual, name)

    for difference in differences:
        print(difference)
    if not options.record:
        print(f"differences from the released interfaces: {len(differences)}")
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
