"""Tries the Windows binary under Wine. scripts/windows installs what it needs, and runs it."""

import argparse
import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from machines import (
    PATIENCE_SECONDS,
    PYTHON,
    Machine,
    Rule,
    build_tools,
    wait_for,
    windows,
    write_rules,
)

LIT = [PYTHON, r"S:\run-lit.py"]
FLOODLIT = r"S:\build\bin\floodlit.exe"
SHARED_FLAGS = ["-j2", "-v", r"--path=S:\build\bin", "-Dexternal=0"]
LINGERING = 3
LINUX_TESTS = 10

# lit passes these without running the command that fails. The docs list both faults.
FALSE_PASSES_OF_LIT = [
    # It skips what follows a bare `env` in a pipeline.
    "shtest-env :: env-calls-env.txt",
    "shtest-env :: env-i.txt",
    "shtest-env :: env-no-subcommand.txt",
    "shtest-env :: env-u.txt",
    "shtest-env :: env.txt",
    "shtest-env :: mixed.txt",
    # With no bash, it leaves the commands out of its batch file.
    "shtest-external-shell-kill :: test.txt",
    "shtest-format :: external_shell/fail.txt",
    "shtest-format :: external_shell/fail_with_bad_encoding.txt",
    "shtest-format :: external_shell/fail_with_control_chars.txt",
    "shtest-run-at-line :: external-shell/basic.txt",
    "shtest-run-at-line :: external-shell/empty-run-line.txt",
    "shtest-run-at-line :: external-shell/line-continuation.txt",
    "shtest-run-at-line :: external-shell/run-line-with-newline.txt",
]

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

    def verdicts(self) -> None:
        for name, flags in [("rules-floodlit", []), ("rules-plain", ["--plain"])]:
            rules = write_rules(self.drive)
            found = self.floodlit(name, r"S:\suite", *flags, lingers_on=self.client)
            self.expect_verdicts(name, found, {test: rule.ours for test, rule in rules.items()})
            used = {word for test in found.values() for word in test["floodlit"]["shortcuts"]}
            self.expect(used == (set() if flags else {"checker"}), f"{name} used {used}")
        write_rules(self.drive)
        found = self.run("rules-lit", *LIT, r"S:\suite")
        self.expect_verdicts("rules-lit", found, {test: rule.lit for test, rule in rules.items()})

        inputs = self.options.lit_tests / "Inputs"
        # These two have configs that lit refuses.
        refused = ("negative-integer", "not-an-integer")
        folders = sorted(it.parent.relative_to(inputs) for it in inputs.glob("shtest-*/**/lit.cfg"))
        suites = [rf"S:\Inputs\{it}" for it in folders if it.name not in refused]
        # One of them never ends.
        slow = r"S:\Inputs\shtest-timeout"
        suites.remove(slow)
        for name, words in [("shtest", suites), ("shtest-timeout", [slow, "--timeout=10"])]:
            self.copy_afresh(inputs)
            theirs = self.run(f"{name}-lit", *LIT, *words)
            self.copy_afresh(inputs)
            found = self.floodlit(f"{name}-floodlit", *words)
            expected = {test: result["code"] for test, result in theirs.items()}
            for test in expected.keys() & FALSE_PASSES_OF_LIT:
                self.expect(expected[test] == "PASS", f"{test}: lit no longer passes it")
                expected[test] = "FAIL"
            self.expect_verdicts(f"{name}-floodlit", found, expected)

    def copy_afresh(self, inputs: Path) -> None:
        shutil.rmtree(self.drive / "Inputs", ignore_errors=True)
        shutil.copytree(inputs, self.drive / "Inputs")

    def fleet(self) -> None:
        work, logs = self.options.work, self.client.logs
        linux, binary = Machine(logs), self.options.linux
        # It has none of the client's drives.
        with windows(work / "worker", logs, {}) as worker:
            shutil.copy(self.drive / "build/bin/floodlit.exe", work / "worker/drive_c")
            coordinators = {
                "linux": (linux, binary, work / "state"),
                "windows": (worker, r"C:\floodlit.exe", r"C:\state"),
            }
            for system, (machine, program, state) in coordinators.items():
                name = f"{system}-coordinator"
                with ExitStack() as stack:
                    url = stack.enter_context(coordinator(machine, name, program, state))
                    for place, its_name, command in [
                        (worker, "windows", [r"C:\floodlit.exe", "worker", r"--work-dir=C:\work"]),
                        (linux, "linux", [binary, "worker", f"--work-dir={work / 'linux-work'}"]),
                    ]:
                        log = f"{name}-{its_name}-worker"
                        flags = ["--coordinator", url, "-j2", "--name", its_name]
                        process = stack.enter_context(place.start(log, *command, *flags))
                        wait_for_line(process, place.log(log), "joined")
                    self.two_runs(name, url, worker)

    def two_runs(self, name: str, url: str, worker: Machine) -> None:
        """A Windows client's, and a Linux client's again and again for as long as that lasts."""
        rules = write_rules(self.drive)
        with ThreadPoolExecutor() as threads:
            flags = [r"S:\suite", "--coordinator", url]
            running = threads.submit(self.floodlit, name, *flags, lingers_on=worker)
            beside = self.linux_run(name, url)
            while not running.done():
                beside += self.linux_run(name, url)
        found = running.result()
        self.expect_verdicts(name, found, {test: rule.ours for test, rule in rules.items()})
        self.expect_places(name, found, rules)
        outcomes = Counter((test["code"], test["floodlit"]["worker"]) for test in beside)
        self.expect(list(outcomes) == [("PASS", "linux")], f"{name}: Linux's gave {outcomes}")
        print(f"{name}: {len(beside)} tests of a Linux client ran beside it")

    def linux_run(self, name: str, url: str) -> list[dict[str, Any]]:
        suite = self.options.work / "linux-suite"
        suite.mkdir(exist_ok=True)
        (suite / "floodlit.toml").write_text('[suite]\nsuffixes = [".txt"]\n')
        for number in range(LINUX_TESTS):
            (suite / f"{number}.txt").write_text("RUN: sleep 2 && uname | grep Linux\n")
        results = suite / "results.json"
        results.unlink(missing_ok=True)
        flags = ["--coordinator", url, "--no-cache", "--cache-dir", f"{suite}-cache", "-o", results]
        linux = Machine(self.client.logs)
        with linux.start(f"{name}-linux", self.options.linux, suite, *flags) as process:
            process.wait(PATIENCE_SECONDS)
        return list(read_results(results).values())

    def expect_places(self, name: str, found: Results, rules: dict[str, Rule]) -> None:
        """A failure is confirmed on the client, so only passes and timeouts are a worker's."""
        remote = {test for test, it in found.items() if it["floodlit"]["worker"] == "windows"}
        for test, rule in rules.items():
            travels = rule.ours in ("PASS", "TIMEOUT") and not rule.stays_here
            self.expect((test in remote) == travels, f"{name}: {test} was decided elsewhere")
        print(f"{name}: the Windows worker decided {len(remote)} of {len(found)} tests")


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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--work", "--python", "--windows", "--linux", "--lit-tests"):
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("steps", nargs="+", choices=["verdicts", "fleet"])
    options = parser.parse_args()
    shutil.rmtree(options.work, ignore_errors=True)
    drive, logs = options.work / "files", options.work / "logs"
    logs.mkdir(parents=True)
    build_tools(drive, options.windows)
    (drive / "run-lit.py").write_text(
        "from lit.main import main\nif __name__ == '__main__':\n    main()\n"
    )
    with windows(options.work / "client", logs, {"s": drive, "p": options.python}) as client:
        checks = Checks(options, client, drive)
        for step in options.steps:
            getattr(checks, step)()
    print(f"{len(checks.faults)} faults. The logs are in {logs}")
    return 1 if checks.faults else 0


if __name__ == "__main__":
    sys.exit(main())
