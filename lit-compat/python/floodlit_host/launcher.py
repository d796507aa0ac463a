"""Finds the lit package that a launcher script would run."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_OPTION_VARIABLES = (
    "LIT_FILTER",
    "LIT_FILTER_OUT",
    "LIT_MAX_WORKERS",
    "LIT_NUM_SHARDS",
    "LIT_OPTS",
    "LIT_RUN_SHARD",
    "LIT_UNSUPPORTED",
    "LIT_UNSUPPORTED_NOT",
    "LIT_XFAIL",
    "LIT_XFAIL_NOT",
)


class LoadError(Exception):
    """One message for the user."""


class NoLit(LoadError):
    """A build tree may still know of one."""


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


def inherited_state() -> list[object]:
    """What lit's tests get from its process."""
    mask = os.umask(0o22)
    os.umask(mask)
    if sys.platform == "win32":
        return [mask]
    import resource

    limits = (value for name, value in vars(resource).items() if name.startswith("RLIMIT_"))
    return [mask, *map(resource.getrlimit, limits)]


# Before a launcher or a config has run.
INHERITED_AT_START = inherited_state()


def _options() -> list[object]:
    """What lit would read its options from."""
    return [*sys.argv[1:], {k: v for k, v in os.environ.items() if k in _OPTION_VARIABLES}]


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
    fake, options = _FakeMain(), _options()
    sys.meta_path.insert(0, fake)
    try:
        with open(script, "rb") as file:
            code = compile(file.read(), script, "exec", dont_inherit=True)
        exec(code, {"__name__": "__main__", "__file__": script})  # noqa: S102
    except _ReachedMain as reached:
        if _options() != options:
            raise LoadError(
                f"{script} gives lit options of its own, which floodlit would miss; give "
                "them to floodlit, and name lit's own script with --lit"
            ) from None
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


def parts_imported() -> str | None:
    """Right after the launcher: why it may have patched lit, which nothing could notice later."""
    parts = sorted(name for name in sys.modules if name.startswith("lit."))
    return f"lit's launcher imports {parts[0]}, and may change it" if parts else None


def import_lit() -> None:
    try:
        for name in ("discovery", "formats", "LitConfig", "TestRunner"):
            __import__("lit." + name)
    except Exception as error:
        raise NoLit(
            f"the suite's configs need lit, which {sys.executable} cannot import "
            f"({error}); install it with `pip install lit`, or name one with --lit"
        ) from error
