"""Names a lit package by its content, and says whether it is a release that floodlit knows."""

from __future__ import annotations

import hashlib
import os
import re

# The code in `llvm` only helps configs, which always run as they are.
_SKIPPED_FOLDERS = ("llvm", "__pycache__")
# floodlit never loads these, since it has its own command line, scheduler and reports.
_REPLACED = ("LitTestCase", "ProgressBar", "cl_arguments", "display", "main", "reports", "run")
_VERSION = re.compile(
    rb"""^__versioninfo__ = \([\d, ]*\)$|(?<=__versioninfo__\)) \+ ["']\w*["']$""", re.M
)


def sources(folder: str) -> dict[str, bytes]:
    """By path in the package. The version is left out, since it says nothing of behaviour."""
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in _SKIPPED_FOLDERS]
        for path in (os.path.join(parent, name) for name in names if name.endswith(".py")):
            name = path[len(folder) + 1 :].replace(os.sep, "/")
            # An editor's lock is a link to nowhere.
            if name[: -len(".py")] in _REPLACED or not os.path.isfile(path):
                continue
            with open(path, "rb") as file:
                source = file.read().replace(b"\r\n", b"\n")
            found[name] = _VERSION.sub(b"", source) if name == "__init__.py" else source
    return found


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]


class Package:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.sources = sources(folder)
        self.hashes = {
            name: _hash(os.fsencode(name) + b"\0" + source) for name, source in self.sources.items()
        }
        self.digest = _hash(" ".join(sorted(self.hashes.values())).encode())

    def changed_files(self, known: list[str]) -> set[str]:
        """Those that no known release has."""
        hashes = set(known)
        return {name for name, value in self.hashes.items() if value not in hashes}
