"""Runs the command under test in a working directory with a copy of `inputs/`."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Timer

DIRECTORY = Path(__file__).resolve().parent
TIMEOUT_SECONDS = 300


class Toolgate:
    def __init__(self, binary: Path, working_directory: Path) -> None:
        self.binary = binary
        self.working_directory = working_directory
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(working_directory)}
        shutil.copytree(DIRECTORY / "inputs", working_directory, dirs_exist_ok=True)
        shutil.copy(DIRECTORY / "../wasm/contract-0.1.wasm", working_directory)
        cache_directory = DIRECTORY / "../../target/test-cache"
        cache_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        (working_directory / "cache").symlink_to(cache_directory)

    def run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        """Runs the command to completion, with its state in the working directory."""
        return subprocess.run(
            [str(self.binary), "--state-dir", ".", *arguments],
            cwd=self.working_directory,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=TIMEOUT_SECONDS,
            check=False,
        )

    @contextmanager
    def start(self, *arguments: str) -> Iterator[subprocess.Popen[str]]:
        """Starts the command with pipes. Kills it on exit, or after `TIMEOUT_SECONDS`."""
        with subprocess.Popen(
            [str(self.binary), "--state-dir", ".", *arguments],
            cwd=self.working_directory,
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        ) as process:
            watchdog = Timer(TIMEOUT_SECONDS, process.kill)
            watchdog.start()
            try:
                yield process
            finally:
                watchdog.cancel()
                process.kill()
