"""Finds the lit package that a launcher script would run."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType


class LoadError(Exception):
    """One message for the user."""


class _ReachedMain(BaseException):
    pass


def _main(builtin_params: dict[str, object] | None = None) -> None:
    raise _ReachedMain(dict(builtin_params or {}))


class _FakeMain:
    """Imports, as lit.main, a module that only reports how it was called."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == "lit.main" else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["main"] = _main


def _add_own_packages(script: str) -> None:
    """Lets pip's script find its lit when another environment's Python runs it."""
    library = os.path.join(os.path.dirname(os.path.dirname(script)), "lib")
    if os.path.isdir(library) and PathFinder.find_spec("lit") is None:
        for name in sorted(os.listdir(library)):
            packages = os.path.join(library, name, "site-packages")
            if os.path.isdir(os.path.join(packages, "lit")):
                sys.path.append(packages)


def run_launcher(script: str) -> dict[str, object]:
    """Leaves sys.path as the script sets it, and returns its built-in parameters."""
    real = os.path.realpath(script)
    sys.path.insert(0, os.path.dirname(real))
    _add_own_packages(real)
    fake = _FakeMain()
    sys.meta_path.insert(0, fake)
    try:
        with open(script, "rb") as file:
            code = compile(file.read(), script, "exec", dont_inherit=True)
        exec(code, {"__name__": "__main__", "__file__": script})  # noqa: S102
    except _ReachedMain as reached:
        params: dict[str, object] = reached.args[0]
        return params
    except (Exception, SystemExit) as error:
        raise LoadError(
            f"{script} does not start lit under {sys.executable}: "
            f"{type(error).__name__}: {error}; name a working lit with --lit"
        ) from error
    finally:
        sys.meta_path.remove(fake)
        if sys.modules.pop("lit.main", None):
            vars(sys.modules["lit"]).pop("main", None)
    raise LoadError(f"{script} never calls lit's main(); name lit's script with --lit")


def import_lit() -> None:
    try:
        for name in ("discovery", "formats", "LitConfig", "TestRunner"):
            __import__("lit." + name)
    except Exception as error:
        raise LoadError(
            f"the suite's configs need lit, which {sys.executable} cannot import "
            f"({error}); install it with `pip install lit`, or name one with --lit"
        ) from error
