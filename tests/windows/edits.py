"""Each kind of edit ends a pass, and what cannot be observed is never cached."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from checking import FLOODLIT, Checks, Results, cached_in, verdicts_of

CONFIG = r"""
[suite]
name = "edits"
suffixes = [".txt"]
exec_root = "../build/edits"
[suite.substitutions]
"%python" = 'P:\python.exe'
"""


@dataclass
class Case:
    """Its folder starts with `data.in`, `list/one.in`, and programs in `bin`, `lib` and `late`."""

    command: str
    edit: Callable[[Path], object]


def spoil(folder: Path, name: str = "data.in") -> None:
    """The file keeps its size and its time."""
    file = folder / name
    before = file.stat()
    with file.open("r+b") as opened:
        opened.write(b"evil")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def build(folder: Path) -> Path:
    return folder.parent.parent / "build"


def put(source: str, target: str) -> Callable[[Path], object]:
    return lambda folder: shutil.copy(build(folder) / source, folder / target)


def junction(folder: Path, target: str) -> None:
    link = folder / "link"
    if link.exists():
        link.rmdir()
    subprocess.run(["cmd", "/c", "mklink", "/J", link, folder / target], check=True)


DATA = r"%S\data.in"
WITH_LIBRARIES = r'env "PATH=%S\early;%S\lib" '
WAYS = [
    "plainly",
    "in-grandchild",
    "in-thread",
    "after-breakaway",
    "after-closing-pipes",
    "verbatim",
    "in-capitals",
]
EDITS = {
    **{way: Case(f"reader {way} {DATA}", spoil) for way in WAYS},
    "large": Case(r"reader plainly %S\large.in", lambda it: spoil(it, "large.in")),
    "short-name": Case(
        r'reader by-short-name "%S\a long näme.in"', lambda it: spoil(it, "a long näme.in")
    ),
    "slashes": Case("reader plainly %/S/list/../data.in", spoil),
    "relative": Case("cd %S && reader plainly data.in", spoil),
    "removed": Case(f"tool exists {DATA}", lambda it: (it / "data.in").unlink()),
    "appears": Case(r"not tool exists %S\new.in", lambda it: (it / "new.in").touch()),
    "appears-in-another-case": Case(
        r"not tool exists %S\new.in", lambda it: (it / "NEW.IN").touch()
    ),
    "renamed-to-another-case": Case(
        f"reader spelling {DATA} data.in", lambda it: (it / "data.in").rename(it / "Data.in")
    ),
    "listing": Case(r'reader count "%S\list\*.in" 1', lambda it: (it / "list/two.in").touch()),
    "listed-size": Case(
        r'reader size "%S\list\*.in" 4', lambda it: (it / "list/one.in").write_bytes(b"longer")
    ),
    "library": Case(WITH_LIBRARIES + r"%S\bin\ask.exe", put("answer1.dll", "lib/answer0.dll")),
    "library-earlier-on-path": Case(
        WITH_LIBRARIES + r"%S\bin\ask.exe", put("answer1.dll", "early/answer0.dll")
    ),
    "library-beside-program": Case(
        WITH_LIBRARIES + r"%S\bin\ask.exe", put("answer1.dll", "bin/answer0.dll")
    ),
    "library-loaded-later": Case(
        WITH_LIBRARIES + r"S:\build\bin\reader.exe as-library answer0.dll",
        put("answer1.dll", "early/answer0.dll"),
    ),
    "tool": Case(r"%S\late\tool.exe true", put("ask.exe", "late/tool.exe")),
    "tool-earlier-on-path": Case(
        r'env "PATH=%S\early;%S\late" tool true', put("ask.exe", "early/tool.exe")
    ),
    "tool-of-a-child": Case(
        r'env "PATH=%S\early;%S\late" S:\build\bin\reader.exe by-program other',
        put("bin/tool.exe", "early/other.exe"),
    ),
    "python": Case(
        f"%python -c \"import sys; assert open(sys.argv[1]).read(4) == 'good'\" {DATA}", spoil
    ),
    "cmd": Case(f"cmd /c type {DATA} | FileCheck %s\nCHECK: {{{{g}}}}ood", spoil),
    "cat": Case(f"cat {DATA} | FileCheck %s\nCHECK: {{{{g}}}}ood", spoil),
    "diff": Case(rf"diff {DATA} %S\list\one.in", spoil),
    "redirection": Case(rf"diff - %S\list\one.in < {DATA}", spoil),
    "glob": Case(rf"cat %S/list/*.in | diff - {DATA}", put("ask.exe", "list/two.in")),
    "checker": Case(f"FileCheck %s --input-file {DATA}\nCHECK: {{{{g}}}}ood", spoil),
}
# Wine has no junctions.
if sys.platform == "win32":
    EDITS["junction"] = Case(r"reader plainly %S\link\one.in", lambda it: junction(it, "early"))

CACHED = {
    "scratch-files": r"rm -rf %t && mkdir %t && tool put %t\a && cat %t/A > %t\b && rm %t\a",
    "moved-scratch-file": f"cat {DATA} > %t.a && reader by-moving %t.a %t.b",
    "null": "tool put /dev/null NUL > /dev/null",
    "volume": r"reader volume \\.\S:",
    "own-pipe": "reader own-pipe",
    "own-debug-server": r"tool variable _MSPDBSRV_ENDPOINT_ && reader start %S\late\mspdbsrv.exe",
}
NEVER_CACHED = {
    "unfollowed-child": f"reader as-debugger {DATA}",
    "lost-message": f"reader after-losing-messages {DATA}",
    "missing-library": r"not %S\bin\ask.exe",
    "device": r"not reader plainly \\.\NoSuchDevice",
    "foreign-pipe": r"not reader plainly \\.\pipe\no-such-pipe",
    "network-path": r"not reader verbatim UNC",
    "stream": f"not reader plainly {DATA}:stream",
    "socket": "reader socket",
    "write-outside": r"tool put %S\log.in",
    "moved-input": f"reader by-moving {DATA} %t.a",
    "linked-input": f"reader by-link {DATA} %t.a && tool put %t.a",
}


def write_case(checks: Checks, name: str, command: str) -> None:
    folder = checks.drive / "edits" / name
    files = dict.fromkeys(["data.in", "list/one.in", "a long näme.in"], "good")
    files |= {"large.in": "good" * 100_000, "case.txt": f"RUN: {command}\n", "early/one.in": ""}
    checks.write({f"edits/{name}/{path}": text for path, text in files.items()})
    for source, target in [
        ("ask.exe", "bin/ask.exe"),
        ("answer0.dll", "lib/answer0.dll"),
        ("bin/tool.exe", "late/tool.exe"),
        ("bin/reader.exe", "late/other.exe"),
        ("bin/reader.exe", "late/mspdbsrv.exe"),
    ]:
        (folder / target).parent.mkdir(exist_ok=True)
        put(source, target)(folder)
    if name == "junction":
        junction(folder, "list")


def check(checks: Checks) -> None:
    def run(name: str, *flags: str) -> Results:
        cache = r"S:\cache\plain" if flags else r"S:\cache\edits"
        words = [r"S:\edits", "-j2", "-v", r"--path=S:\build\bin", "--cache-dir", cache]
        found = checks.run_quietly(name, FLOODLIT, *words, *flags)
        return {test.split(" :: ")[1].split("/")[0]: it for test, it in found.items()}

    checks.write({"edits/floodlit.toml": CONFIG})
    commands = {name: case.command for name, case in EDITS.items()} | CACHED | NEVER_CACHED
    for name, command in commands.items():
        write_case(checks, name, command)
    passes = dict.fromkeys(commands, "PASS")
    checks.expect_verdicts("edits-first", run("edits-first"), passes)
    second = run("edits-second")
    checks.expect_verdicts("edits-second", second, passes)
    for name in commands:
        is_cached = name in cached_in(second)
        checks.expect(is_cached != (name in NEVER_CACHED), f"{name}: cached is {is_cached}")

    for name, case in EDITS.items():
        case.edit(checks.drive / "edits" / name)
    edited = run("edits-edited")
    checks.expect_verdicts("edits-edited", edited, passes | dict.fromkeys(EDITS, "FAIL"))
    checks.expect(cached_in(edited) == CACHED.keys(), f"still cached: {cached_in(edited)}")
    checks.expect_verdicts("edits-plain", run("edits-plain", "--plain"), verdicts_of(edited))
    ended = sum(edited[name]["code"] == "FAIL" for name in EDITS.keys() & cached_in(second))
    checks.figures.append(f"{ended} of {len(EDITS)} kinds of edit ended a cached pass")
