"""What all the checks share: running suites on the client, and counting faults."""

import argparse
import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from machines import PATIENCE_SECONDS, PYTHON, Machine, wait_for

LIT = [PYTHON, r"S:\run-lit.py"]
FLOODLIT = r"S:\build\bin\floodlit.exe"
SHARED_FLAGS = ["-j2", "-v", r"--path=S:\build\bin", "-Dexternal=0"]
LINGERING = 3

Results = dict[str, dict[str, Any]]


def read_results(path: Path) -> Results:
    """Some of lit's suites share a name, so a name that comes again is numbered."""
    results: Results = {}
    seen: Counter[str] = Counter()
    for test in json.loads(path.read_bytes())["tests"]:
        seen[test["name"]] += 1
        results[test["name"] + "'" * (seen[test["name"]] - 1)] = test
    return results


@dataclass
class Checks:
    options: argparse.Namespace
    client: Machine
    drive: Path
    faults: list[str] = field(default_factory=list)
    figures: list[str] = field(default_factory=list)

    def expect(self, holds: object, fault: str) -> None:
        if not holds:
            self.faults.append(fault)
            print(f"FAULT: {fault}", flush=True)

    def expect_verdicts(self, runner: str, found: Results, expected: dict[str, str]) -> None:
        for name in sorted(found.keys() | expected.keys()):
            code, wanted = found.get(name, {}).get("code"), expected.get(name)
            self.expect(code == wanted, f"{name}: {runner} gives {code}, not {wanted}")
        counts = Counter(test["code"] for test in found.values())
        print(f"{runner}: {', '.join(f'{n} {code}' for code, n in counts.most_common())}")

    def run(self, name: str, *command: str, lingers_on: Machine | None = None) -> Results:
        """Runs a suite on the client. `lingers_on` is where the timeout's test is to run."""
        command = (*command, *SHARED_FLAGS, "-o", rf"S:\{name}.json")
        with self.client.start(name, *command) as process:
            if machine := lingers_on:
                wait_for(
                    f"the timeout's processes to start; see {self.client.log(name)}",
                    lambda: machine.lingering() == LINGERING or process.poll() is not None,
                )
                wait_for("the timeout to end its processes", lambda: not machine.lingering(), 120)
                self.expect(process.poll() is None, f"{name}: the run ended before its timeout")
            (self.drive / "build/test").mkdir(exist_ok=True)
            (self.drive / "build/test/gate").touch()
            process.wait(PATIENCE_SECONDS)
        results = self.drive / f"{name}.json"
        if not results.exists():
            sys.exit(f"error: the run did not finish; see {self.client.log(name)}")
        return read_results(results)

    def floodlit(self, name: str, *words: str, lingers_on: Machine | None = None) -> Results:
        own = ["--lit", LIT[1], "--cache-dir", rf"S:\cache\{name}"]
        return self.run(name, FLOODLIT, *own, *words, lingers_on=lingers_on)

    def run_quietly(self, name: str, *command: str) -> Results:
        """As `run`, with no flags added."""
        results = self.drive / f"{name}.json"
        results.unlink(missing_ok=True)
        with self.client.start(name, *command, "-o", rf"S:\{name}.json") as process:
            process.wait(PATIENCE_SECONDS)
        if not results.exists():
            sys.exit(f"error: the run did not finish; see {self.client.log(name)}")
        return read_results(results)

    def write(self, files: dict[str, str]) -> None:
        for path, text in files.items():
            (self.drive / path).parent.mkdir(parents=True, exist_ok=True)
            (self.drive / path).write_bytes(text.encode())


def verdicts_of(results: Results) -> dict[str, str]:
    return {name: test["code"] for name, test in results.items()}


def cached_in(results: Results) -> set[str]:
    return {name for name, test in results.items() if test["floodlit"].get("cached")}


def wait_for_line(process: subprocess.Popen[bytes], log: Path, pattern: str) -> str:
    def find() -> re.Match[str] | None:
        return re.search(pattern, log.read_text(errors="replace"))

    wait_for(f"'{pattern}' in {log}", lambda: find() or process.poll() is not None)
    found = find()
    return found[0] if found else sys.exit(f"error: a program ended early; see {log}")


@contextmanager
def coordinator(machine: Machine, name: str, program: object, state: object) -> Iterator[str]:
    command = [program, "coordinator", "--listen", "127.0.0.1:0", "--state", state]
    with machine.start(name + "-server", *command) as process:
        yield wait_for_line(process, machine.log(name + "-server"), r"grpc://\S+(?=\s)")
