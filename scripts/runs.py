"""What compare-with-lit and bench share: finding the two runners, and reading their results."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    options.add_argument("suite", metavar="SUITE")
    options.add_argument("--lit", help="the real lit (default: FLOODLIT_LIT, or one near SUITE)")
    options.add_argument("--floodlit", help="the binary (default: a release build of this tree)")
    options.add_argument(
        "--ours",
        action="append",
        default=[],
        metavar="FLAG",
        help="a flag for floodlit alone, as in --ours=--plain",
    )
    return options


def find_lit(arguments: argparse.Namespace) -> str:
    suite = Path(arguments.suite).resolve()
    names = ("bin/llvm-lit", "venv/bin/lit", ".venv/bin/lit")
    near = (str(folder / name) for folder in suite.parents for name in names)
    found: str | None = (
        arguments.lit
        or os.environ.get("FLOODLIT_LIT")
        or next(filter(os.path.isfile, near), None)
        or shutil.which("lit")
    )
    return found or sys.exit("error: no lit was found: name one with --lit")


def commands(arguments: argparse.Namespace, flags: list[str]) -> tuple[list[str], list[str]]:
    """lit's command and floodlit's, which reads the configs with the same lit and Python."""
    lit = find_lit(arguments)
    floodlit = arguments.floodlit
    if not floodlit:
        subprocess.run(["cargo", "build", "--release", "--quiet"], cwd=ROOT, check=True)
        target = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
        floodlit = str(target / "release" / "floodlit")
    theirs = [lit]
    if lit.endswith(".py"):
        theirs.insert(0, os.environ.setdefault("FLOODLIT_PYTHON", sys.executable))
    shared = [arguments.suite, *flags]
    return theirs + shared, [floodlit, "run", "--lit", lit, *arguments.ours, *shared]


def read_results(path: Path) -> list[dict[str, object]]:
    try:
        tests: list[dict[str, object]] = json.loads(path.read_bytes())["tests"]
    except (OSError, ValueError, KeyError) as error:
        sys.exit(f"error: {path} holds no finished run: {error}")
    return tests
