"""Adds lit packages to those that floodlit knows, and so does not probe.

    python3 lit-compat/python/record_releases.py NAME=FOLDER...

Record only a release with which `scripts/test --test parity` agrees.
"""

from __future__ import annotations

import ast
import json
import sys
import textwrap
from pathlib import Path

from floodlit_host import statements
from floodlit_host.package import Package

DATA = Path(__file__).resolve().parent.parent / "releases"


def main(arguments: list[str]) -> None:
    known = json.loads((DATA / "packages.json").read_text())
    keys = set((DATA / "statements.txt").read_text().split())
    for argument in arguments:
        name, _, folder = argument.partition("=")
        package = Package(str(Path(folder).resolve()))
        known["packages"].setdefault(package.digest, name)
        known["files"] = sorted({*known["files"], *package.hashes.values()})
        for file, source in package.sources.items():
            if statements.is_judged(file):
                keys.update(statements.all_keys(statements.Block(ast.parse(source).body)))
    (DATA / "packages.json").write_text(json.dumps(known, indent=2) + "\n")
    (DATA / "statements.txt").write_text(textwrap.fill(" ".join(sorted(keys)), 100) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
