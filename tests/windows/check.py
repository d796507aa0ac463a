"""Tries the Windows binary, under Wine or on Windows. scripts/windows prepares it for Wine."""

import argparse
import shutil
import sys
from pathlib import Path

import edits
import random_edits
import real_tool
import suites
from checking import Checks
from machines import build_tools, windows

STEPS = {
    "verdicts": suites.verdicts,
    "fleet": suites.fleet,
    "edits": edits.check,
    "random-edits": random_edits.check,
    "real-tool": real_tool.check_cache,
    "real-tool-fleet": real_tool.check_fleet,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--work", "--python", "--windows"):
        parser.add_argument(flag, type=Path, required=True)
    for flag in ("--linux", "--lit-tests", "--iree"):
        parser.add_argument(flag, type=Path)
    parser.add_argument("--random-steps", type=int, default=1000)
    parser.add_argument("steps", nargs="+", choices=STEPS)
    options = parser.parse_args()
    shutil.rmtree(options.work, ignore_errors=True)
    logs = options.work / "logs"
    logs.mkdir(parents=True)
    # On Windows itself the caller provides the drives.
    drive = Path("S:/") if sys.platform == "win32" else options.work / "files"
    build_tools(drive, options.windows)
    (drive / "run-lit.py").write_text(
        "from lit.main import main\nif __name__ == '__main__':\n    main()\n"
    )
    with windows(options.work / "client", logs, {"s": drive, "p": options.python}) as client:
        checks = Checks(options, client, drive)
        for step in options.steps:
            STEPS[step](checks)
    print(f"The logs are in {logs}")
    print("; ".join([f"{len(checks.faults)} faults", *checks.figures]))
    return 1 if checks.faults else 0


if __name__ == "__main__":
    sys.exit(main())
