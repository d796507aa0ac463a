"""Windows machines under Wine, and the files that the client's has."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
PYTHON = r"P:\python.exe"
PATIENCE_SECONDS = 1200
TOOL_NAMES = ["FileCheck", "[", "echo", "false", "not", "sleep", "touch", "true"]
CONFIG = r"""
import lit.formats
config.name = "rules"
config.suffixes = [".txt"]
config.excludes = ["Inputs"]
config.test_format = lit.formats.ShTest()
config.test_exec_root = r"S:\build\test"
config.environment["MixedCase"] = "config"
config.substitutions.append(("%bin", r"S:\build\bin"))
"""


@dataclass
class Rule:
    lit: str
    ours: str
    stays_here: bool


@dataclass
class Machine:
    """With no prefix, it is this machine."""

    logs: Path
    prefix: Path | None = None

    @contextmanager
    def start(self, name: str, *command: object) -> Iterator[subprocess.Popen[bytes]]:
        env, words = dict(os.environ), [str(word) for word in command]
        if self.prefix:
            env |= {"WINEPREFIX": str(self.prefix), "FLOODLIT_PYTHON": PYTHON}
            # For those of lit's own suites that ask.
            env["LIT_USE_INTERNAL_SHELL"] = "1"
            words.insert(0, "wine")
        folder = self.prefix / "drive_c" if self.prefix else self.logs
        # Through a pipe: under Wine, Python cannot start with a Linux file for its output.
        with self.log(name).open("wb") as log:
            pipe = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=log).stdin
        assert pipe
        with pipe:
            process = subprocess.Popen(
                words, env=env, cwd=folder, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe
            )
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    def log(self, name: str) -> Path:
        return self.logs / f"{name}.log"

    def lingering(self) -> int:
        """How many processes of the timeout's test there are on this machine."""
        count = 0
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                count += (process / "cmdline").read_bytes().split(b"\0")[1:2] == [b"linger"] and (
                    f"WINEPREFIX={self.prefix}\0".encode() in (process / "environ").read_bytes()
                )
        return count


@contextmanager
def windows(prefix: Path, logs: Path, drives: dict[str, Path]) -> Iterator[Machine]:
    """A machine that shares only its system with WINEPREFIX's, and has no drive for `/`."""
    if sys.platform == "win32":
        yield Machine(logs)
        return
    template = Path(os.environ["WINEPREFIX"])
    for folder in ("dosdevices", "drive_c/users"):
        (prefix / folder).mkdir(parents=True)
    for file in (*template.glob("*.reg"), template / ".update-timestamp"):
        shutil.copy(file, prefix)
    shutil.copytree(template / "drive_c/users", prefix / "drive_c/users", True, dirs_exist_ok=True)
    # Through a symbolic link, Wine would name an open folder by its path on Linux.
    shutil.copytree(template / "drive_c/windows", prefix / "drive_c/windows", copy_function=os.link)
    for letter, place in {"c": prefix / "drive_c", **drives}.items():
        (prefix / "dosdevices" / f"{letter}:").symlink_to(place)
    env = {**os.environ, "WINEPREFIX": str(prefix)}
    subprocess.run(["wineserver", "--persistent"], env=env, check=True)
    try:
        yield Machine(logs, prefix)
    finally:
        subprocess.run(["wineserver", "--kill"], env=env, check=False)


def wait_for(what: str, condition: Callable[[], object], seconds: int = PATIENCE_SECONDS) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"error: waited in vain for {what}")
        time.sleep(0.5)


def build_tools(drive: Path, floodlit: Path) -> None:
    tools = drive / "build/bin"
    tools.mkdir(parents=True)
    compiler = ["x86_64-w64-mingw32-gcc", "-municode", "-s", "-Wall"]
    subprocess.run([*compiler, HERE / "tools/tool.c", "-o", tools / "tool.exe"], check=True)
    reader: list[str | Path] = [HERE / "tools/reader.c", "-o", tools / "reader.exe", "-lws2_32"]
    subprocess.run([*compiler, *reader], check=True)
    for number in (0, 1):
        library: list[str | Path] = [
            f"-DANSWER={number}",
            "-shared",
            "-o",
            drive / f"build/answer{number}.dll",
        ]
        subprocess.run([*compiler, HERE / "tools/answer.c", *library], check=True)
    asker: list[str | Path] = [
        HERE / "tools/answer.c",
        drive / "build/answer0.dll",
        "-o",
        drive / "build/ask.exe",
    ]
    subprocess.run([*compiler, *asker], check=True)
    for name in TOOL_NAMES:
        shutil.copy(tools / "tool.exe", tools / f"{name}.exe")
    (tools / "batch.bat").write_bytes(b"@echo from a batch file\r\n")
    shutil.copy(floodlit, tools / "floodlit.exe")


def write_rules(drive: Path) -> dict[str, Rule]:
    """Makes S:\\suite afresh from rules.txt."""
    for folder in ("suite", "build/test"):
        shutil.rmtree(drive / folder, ignore_errors=True)
    files = dict.fromkeys(["build/lib/file.in", "outside/file.in", "outside/other.in"], "")
    files["suite/lit.cfg"] = CONFIG
    rules = {}
    for section in (HERE / "rules.txt").read_text("utf-8").split("\n=== ")[1:]:
        header, _, text = section.partition("\n")
        parts = re.fullmatch(r"(.*?)(?: ([A-Z]+)(?: ours=([A-Z]+))?( here)?)?", header)
        assert parts
        path, verdict, ours, here = parts.groups()
        files[f"suite/{path}"] = text.replace("\n", "\r\n") if "with-crlf" in path else text
        if verdict:
            rules[f"rules :: {path}"] = Rule(verdict, ours or verdict, bool(here))
    for path, text in files.items():
        (drive / path).parent.mkdir(parents=True, exist_ok=True)
        (drive / path).write_bytes(text.encode())
    return rules
