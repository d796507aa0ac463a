#!/usr/bin/env python3
"""Runs floodlit where a Python script is expected, as CMake's LLVM_EXTERNAL_LIT is.

floodlit reads the suite's configs with the Python that runs this script.
"""

import os
import shutil
import subprocess
import sys


def main() -> int:
    beside = os.path.dirname(os.path.abspath(__file__))
    floodlit = shutil.which("floodlit", path=beside) or shutil.which("floodlit")
    if not floodlit:
        print(f"error: floodlit is neither in {beside} nor on PATH", file=sys.stderr)
        return 2
    os.environ.setdefault("FLOODLIT_PYTHON", sys.executable)
    command = [floodlit, "run", *sys.argv[1:]]
    if os.name == "posix":
        os.execv(floodlit, command)
    # Windows has no exec that keeps the exit code.
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main())
