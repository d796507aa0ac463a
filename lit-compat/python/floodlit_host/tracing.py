"""Loads a lit so that each probe tells which of its changed code it reached. Only for Unix."""

from __future__ import annotations

import builtins
import importlib
import io
import mmap
import os
import signal
import subprocess
import sys
import traceback
from importlib.machinery import SourceFileLoader

from floodlit_host import changes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from floodlit_host.package import Package

_COMMANDS = "builtin_commands/"
_MOST_DESCRIPTORS = 1024


class Tracer:
    def __init__(self, package: Package, known_files: list[str], known_keys: str) -> None:
        changed = {name: package.sources[name] for name in package.changed_files(known_files)}
        self.changes = changes.Changes(changed, set(known_keys.split()))
        self._folder = package.folder
        trees = self.changes.trees
        self._code: dict[str, CodeType] = {}
        for name, source in package.sources.items():
            if name in trees or name.startswith(_COMMANDS):
                path = os.path.join(package.folder, name)
                self._code[path] = compile(trees.get(name, source), path, "exec", dont_inherit=True)
        # It is shared, so that what forked processes reach is seen here.
        self._reached = mmap.mmap(-1, len(self.changes.sites))

    def install(self) -> None:
        """Before lit's modules are imported."""
        vars(builtins).update({changes.REACH: self._reach, changes.DECIDE: self._decide})
        loader: Any = SourceFileLoader
        get_code = loader.get_code
        loader.get_code = lambda it, name: self._code.get(it.path) or get_code(it, name)
        popen: Any = subprocess.Popen
        start = popen.__init__
        popen.__init__ = lambda it, args, *rest, **named: start(
            it, args, *rest, **self._without_new_interpreter(args, named)
        )
        for name in ("difflib", "getopt", "locale"):
            importlib.import_module(name)

    def begin(self) -> dict[str, Any]:
        """Forgets what loading the suite reached, and says what the probes have to reach."""
        self.take()
        return {"sites": self.changes.sites, "settings": sorted(self.changes.settings)}

    def take(self) -> list[int]:
        """The sites that were reached since the last call."""
        reached = [number for number, byte in enumerate(self._reached[:]) if byte]
        self._reached[:] = bytes(len(self._reached))
        return reached

    def _reach(self, site: int) -> None:
        self._reached[site] = 1

    def _decide(self, site: int, value: object) -> object:
        self._reached[site] = self._reached[site + 1 + bool(value)] = 1
        return value

    def _without_new_interpreter(self, args: Any, named: dict[str, Any]) -> dict[str, Any]:
        """lit starts Python for some builtins. A fork is traced, and is ten times faster."""
        is_python = isinstance(args, list) and len(args) > 1 and args[0] == sys.executable
        if not is_python or args[1] not in self._code:
            return named
        return {**named, "preexec_fn": lambda: self._run_script(args[1:], named.get("env"))}

    def _run_script(self, argv: list[str], environment: dict[str, str] | None) -> None:
        status = 1
        try:
            os.closerange(3, _MOST_DESCRIPTORS)
            signal.signal(signal.SIGPIPE, signal.SIG_IGN)
            if environment is not None:
                os.environ.clear()
                os.environ.update(environment)
            if os.environ.get("PYTHONPATH") == self._folder:
                sys.modules["util"] = sys.modules["lit.util"]
            sys.argv = argv
            sys.path.insert(0, os.path.dirname(argv[0]))
            sys.stdin, sys.stdout, sys.stderr = (
                io.TextIOWrapper(os.fdopen(number, mode), newline="\n")
                for number, mode in enumerate(("rb", "wb", "wb"))
            )
            try:
                exec(self._code[argv[0]], {"__name__": "__main__", "__file__": argv[0]})  # noqa: S102
                status = 0
            except SystemExit as end:
                status = end.code if isinstance(end.code, int) else int(end.code is not None)
            except Exception:  # noqa: BLE001
                traceback.print_exc()
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(status)


# Set in the process that runs the probes, and so in its forks.
current: Tracer | None = None
