"""A suite for `iree-opt`, which MSVC built on LLVM and MLIR: cached, and on a worker."""

import operator
import random
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack

from checking import (
    FLOODLIT,
    LIT,
    Checks,
    Results,
    cached_in,
    coordinator,
    verdicts_of,
    wait_for_line,
)
from machines import windows

ROUNDS = 3
SUITE = [r"S:\iree\test", "-j2", "-v", r"--path=S:\build\bin", r"--path=S:\iree\bin"]
CONFIG = r"""
import lit.formats
config.name = "iree"
config.suffixes = [".mlir"]
config.excludes = ["Inputs"]
config.test_format = lit.formats.ShTest()
config.test_exec_root = r"S:\iree\out"
"""
OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "divsi": operator.floordiv,
    "remsi": operator.mod,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "maxsi": max,
    "minsi": min,
}
FOLD = "iree-opt --canonicalize"
COMMANDS = [
    f"{FOLD} %s | FileCheck %s",
    f"{FOLD} < %s | FileCheck %s",
    f"{FOLD} %s -o %t && FileCheck %s --input-file %t",
    f"iree-opt %s --emit-bytecode -o %t && {FOLD} %t | FileCheck %s",
    f"cd %S && {FOLD} NAME | FileCheck %s",
]
# Only the worker's not having a file could make these pass.
UNSHIPPED = {
    "unshipped.mlir": "// RUN: cd %S && not iree-opt Inputs/valid.mlir\n",
    "outside.mlir": "// RUN: cd %S && not iree-opt @Inputs/flags.in\n",
    "no-drive.mlir": "// RUN: not iree-opt /elsewhere/valid.mlir\n",
}
THEIR_FILES = {
    "iree/test/Inputs/valid.mlir": "module {}\n",
    "iree/test/Inputs/flags.in": "S:/elsewhere/valid.mlir\n",
    "elsewhere/valid.mlir": "module {}\n",
}


def tests() -> Iterator[tuple[str, str]]:
    rng = random.Random(19)
    for name, compute in OPERATIONS.items():
        for number, command in enumerate(COMMANDS * 2):
            left, right, file = rng.randrange(1, 9999), rng.randrange(1, 99), f"{name}{number}.mlir"
            lines = [
                f"// RUN: {command.replace('NAME', file)}",
                f"// CHECK: arith.constant {compute(left, right)} : i32",
                f"// CHECK-NOT: arith.{name}",
                "func.func @f() -> i32 {",
                f"  %0 = arith.constant {left} : i32",
                f"  %1 = arith.constant {right} : i32",
                f"  %2 = arith.{name} %0, %1 : i32",
                "  return %2 : i32\n}\n",
            ]
            yield file, "\n".join(lines)
    yield "error.mlir", "// RUN: not iree-opt %s 2>&1 | FileCheck %s\n// CHECK: error:\nnonsense\n"
    yield "absent.mlir", "// RUN: not iree-opt %S/Inputs/absent.mlir\n"
    yield "stale.mlir", f"// RUN: {FOLD} %s | FileCheck %s\n// CHECK: func.func\n"


def write_suite(checks: Checks) -> None:
    checks.write({f"iree/test/{name}": text for name, text in tests()})
    checks.write({"iree/test/lit.cfg": CONFIG})
    (checks.drive / "iree/bin").mkdir(exist_ok=True)
    for name in ("iree-opt.exe", "IREECompiler.dll"):
        shutil.copy(checks.options.iree / name, checks.drive / "iree/bin")


def floodlit(checks: Checks, name: str, cache: str, *flags: str) -> Results:
    own = ["--lit", LIT[1], "--cache-dir", rf"S:\cache\{cache}"]
    return checks.run_quietly(name, FLOODLIT, *own, *SUITE, *flags)


def timed(run: Callable[..., Results], *arguments: object) -> tuple[Results, float]:
    start = time.monotonic()
    return run(*arguments), time.monotonic() - start


def describe(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def check_cache(checks: Checks) -> None:
    write_suite(checks)
    gains, costs = [], []
    for number in range(ROUNDS):
        cache = f"iree{number}"
        theirs, lit_time = timed(checks.run_quietly, "iree-lit", *LIT, *SUITE)
        unobserved, bare_time = timed(floodlit, checks, "iree-no-cache", "bare", "--no-cache")
        first, first_time = timed(floodlit, checks, "iree-first", cache)
        second, second_time = timed(floodlit, checks, "iree-second", cache)
        for name, found in [("no-cache", unobserved), ("first", first), ("second", second)]:
            checks.expect_verdicts(f"iree-{name}", found, verdicts_of(theirs))
        gains.append(lit_time / second_time)
        costs.append(first_time / bare_time)
    passes, hits = sum(it["code"] == "PASS" for it in theirs.values()), len(cached_in(second))
    checks.expect(passes >= 100, f"lit passes only {passes} of iree-opt's tests")
    checks.expect(hits >= 0.95 * len(theirs), f"only {hits} of iree-opt's tests were cached")
    checks.figures += [
        f"{hits} of iree-opt's {len(theirs)} tests cached, at {describe(gains)} times lit's speed",
        f"observing takes {describe(costs)} times as long as --no-cache",
    ]


def check_fleet(checks: Checks) -> None:
    write_suite(checks)
    checks.write({f"iree/test/{name}": text for name, text in UNSHIPPED.items()} | THEIR_FILES)
    expected = verdicts_of(floodlit(checks, "iree-plain", "bare", "--plain"))
    for name in UNSHIPPED:
        checks.expect(expected[f"iree :: {name}"] == "FAIL", f"{name} passes with its file")
    work, program = checks.options.work, r"C:\floodlit.exe"
    with ExitStack() as stack:
        # It has none of the client's drives.
        worker = stack.enter_context(windows(work / "iree-worker", checks.client.logs, {}))
        shutil.copy(checks.drive / "build/bin/floodlit.exe", work / "iree-worker/drive_c")
        url = stack.enter_context(coordinator(worker, "iree", program, r"C:\state"))
        flags = [r"--work-dir=C:\work", "--coordinator", url, "-j2", "--name", "windows"]
        process = stack.enter_context(worker.start("iree-worker", program, "worker", *flags))
        wait_for_line(process, worker.log("iree-worker"), "joined")
        found = floodlit(checks, "iree-fleet", "fleet", "--coordinator", url)
        again = floodlit(checks, "iree-fleet-again", "fleet", "--coordinator", url)
    checks.expect_verdicts("iree-fleet", found, expected)
    checks.expect_verdicts("iree-fleet-again", again, expected)
    passes = {name for name, code in expected.items() if code == "PASS"}
    remote = {name for name in passes if found[name]["floodlit"]["worker"] == "windows"}
    checks.expect(remote == passes, f"{len(passes - remote)} tests passed on the client")
    checks.expect(cached_in(again) == passes, f"{len(passes - cached_in(again))} tests ran again")
    checks.figures.append(f"a worker settled {len(remote)} of {len(passes)} passes")
