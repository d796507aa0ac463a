"""The verdicts of the suite of rules and of lit's own suites, on one machine and on a fleet."""

import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from checking import LIT, Checks, Results, coordinator, read_results, wait_for_line
from machines import PATIENCE_SECONDS, Machine, Rule, windows, write_rules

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


def verdicts(checks: Checks) -> None:
    for name, flags in [("rules-floodlit", []), ("rules-plain", ["--plain"])]:
        rules = write_rules(checks.drive)
        found = checks.floodlit(name, r"S:\suite", *flags, lingers_on=checks.client)
        checks.expect_verdicts(name, found, {test: rule.ours for test, rule in rules.items()})
        used = {word for test in found.values() for word in test["floodlit"]["shortcuts"]}
        checks.expect(used == (set() if flags else {"checker"}), f"{name} used {used}")
    write_rules(checks.drive)
    found = checks.run("rules-lit", *LIT, r"S:\suite")
    checks.expect_verdicts("rules-lit", found, {test: rule.lit for test, rule in rules.items()})

    inputs = checks.options.lit_tests / "Inputs"
    # These two have configs that lit refuses.
    refused = ("negative-integer", "not-an-integer")
    folders = sorted(it.parent.relative_to(inputs) for it in inputs.glob("shtest-*/**/lit.cfg"))
    suites = [rf"S:\Inputs\{it}" for it in folders if it.name not in refused]
    # One of them never ends.
    slow = r"S:\Inputs\shtest-timeout"
    suites.remove(slow)
    for name, words in [("shtest", suites), ("shtest-timeout", [slow, "--timeout=10"])]:
        copy_afresh(checks, inputs)
        theirs = checks.run(f"{name}-lit", *LIT, *words)
        copy_afresh(checks, inputs)
        found = checks.floodlit(f"{name}-floodlit", *words)
        expected = {test: result["code"] for test, result in theirs.items()}
        for test in expected.keys() & FALSE_PASSES_OF_LIT:
            checks.expect(expected[test] == "PASS", f"{test}: lit no longer passes it")
            expected[test] = "FAIL"
        checks.expect_verdicts(f"{name}-floodlit", found, expected)


def copy_afresh(checks: Checks, inputs: Path) -> None:
    shutil.rmtree(checks.drive / "Inputs", ignore_errors=True)
    shutil.copytree(inputs, checks.drive / "Inputs")


def fleet(checks: Checks) -> None:
    work, logs = checks.options.work, checks.client.logs
    linux, binary = Machine(logs), checks.options.linux
    # It has none of the client's drives.
    with windows(work / "worker", logs, {}) as worker:
        shutil.copy(checks.drive / "build/bin/floodlit.exe", work / "worker/drive_c")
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
                two_runs(checks, name, url, worker)


def two_runs(checks: Checks, name: str, url: str, worker: Machine) -> None:
    """A Windows client's, and a Linux client's again and again for as long as that lasts."""
    rules = write_rules(checks.drive)
    with ThreadPoolExecutor() as threads:
        flags = [r"S:\suite", "--coordinator", url, "--remote-log=debug"]
        running = threads.submit(checks.floodlit, name, *flags, lingers_on=worker)
        beside = linux_run(checks, name, url)
        while not running.done():
            beside += linux_run(checks, name, url)
    found = running.result()
    checks.expect_verdicts(name, found, {test: rule.ours for test, rule in rules.items()})
    expect_places(checks, name, found, rules)
    outcomes = Counter((test["code"], test["floodlit"]["worker"]) for test in beside)
    checks.expect(list(outcomes) == [("PASS", "linux")], f"{name}: Linux's gave {outcomes}")
    print(f"{name}: {len(beside)} tests of a Linux client ran beside it")


def linux_run(checks: Checks, name: str, url: str) -> list[dict[str, Any]]:
    suite = checks.options.work / "linux-suite"
    suite.mkdir(exist_ok=True)
    (suite / "floodlit.toml").write_text('[suite]\nsuffixes = [".txt"]\n')
    for number in range(LINUX_TESTS):
        (suite / f"{number}.txt").write_text("RUN: sleep 2 && uname | grep Linux\n")
    results = suite / "results.json"
    results.unlink(missing_ok=True)
    flags = ["--coordinator", url, "--no-cache", "--cache-dir", f"{suite}-cache", "-o", results]
    linux = Machine(checks.client.logs)
    with linux.start(f"{name}-linux", checks.options.linux, suite, *flags) as process:
        process.wait(PATIENCE_SECONDS)
    return list(read_results(results).values())


def expect_places(checks: Checks, name: str, found: Results, rules: dict[str, Rule]) -> None:
    """A failure or a timeout is confirmed on the client, so only passes are a worker's."""
    remote = {test for test, it in found.items() if it["floodlit"]["worker"] == "windows"}
    for test, rule in rules.items():
        travels = rule.ours == "PASS" and not rule.stays_here
        checks.expect((test in remote) == travels, f"{name}: {test} was decided elsewhere")
    print(f"{name}: the Windows worker decided {len(remote)} of {len(found)} tests")
