"""Hashes all that a test format's Python code can find in memory: its code, its modules' variables,
the config and the parameters.

Python's own modules and lit's count by their versions. Two equal hashes mean the same state, so one
is part of a cache key, and a change of one during a test shows that the format keeps state.
"""

from __future__ import annotations

import copyreg
import gc
import hashlib
import os
import sys
import types
from pathlib import PurePath

import lit
from lit.LitConfig import LitConfig
from lit.TestingConfig import TestingConfig

from floodlit_host.traits import Unknown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

TEMPORARY_VARIABLES = ("TMP", "TMPDIR", "TEMP", "TEMPDIR")
# libc++'s format and configs have about 4,000.
_MOST_OBJECTS = 200_000
_SCALARS = {type(None), bool, int, float, complex, str, bytes, range, type(...)}
# These only change what lit prints, or are filled in when they are first needed.
_NOT_SETTINGS = {"progname", "quiet", "diagnostic_level", "order", "numErrors", "numWarnings"}
_NOT_SETTINGS |= {"bashPath"}
_NOT_VARIABLES = {"__builtins__", "__cached__", "__loader__", "__spec__", "__warningregistry__"}
_NOT_VARIABLES |= {"__dict__", "__weakref__", "__slotnames__", "_abc_impl", "__annotations__"}
_KNOWN_BY_TYPE = {"lock", "RLock", "_lru_list_elem", "_Environ", "Random"}
_DESCRIPTORS = (
    types.GetSetDescriptorType,
    types.MemberDescriptorType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
)
_PYTHONS_FOLDER, _LITS_FOLDER = (
    os.path.join(os.path.dirname(it.__file__ or ""), "") for it in (os, lit)
)


def _is_installed(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file


def _is_versioned(file: str) -> bool:
    """The code in lit's `llvm` folder holds what configs tell it, so it counts as the suite's."""
    if file.startswith(_LITS_FOLDER):
        return not file.startswith(os.path.join(_LITS_FOLDER, "llvm", ""))
    is_pythons = file.startswith(_PYTHONS_FOLDER) and not _is_installed(file)
    return is_pythons or file.startswith(("<frozen ", "floodlit_host/"))


def file_of(module: object) -> str | None:
    """`None` unless the module is the suite's, or a package that it uses."""
    file = getattr(module, "__dict__", {}).get("__file__")
    return file if isinstance(file, str) and not _is_versioned(file) else None


def suite_modules() -> list[Any]:
    """Those whose variables count. Of an installed package, only what the format reaches does."""
    named = sorted((name, it) for name, it in sys.modules.copy().items() if file_of(it))
    return [
        module
        for name, module in named
        if name.startswith("lit.") or not _is_installed(file_of(module) or "")
    ]


def of_files(files: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for file in files:
        try:
            with open(file, "rb") as opened:
                digest.update(hashlib.sha256(opened.read()).digest())
        except OSError as error:
            raise Unknown(f"{file} cannot be read ({error.strerror})") from error
    return digest.hexdigest()


def of(*values: object, modules: Iterable[Any] = ()) -> str:
    """Raises `Unknown` for what has no description, such as an open file."""
    try:
        text = _Description().of([values, [_variables(module) for module in modules]])
    except RecursionError:
        raise Unknown("its objects are nested too deeply") from None
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


def _variables(owner: object) -> dict[str, object]:
    return {name: it for name, it in vars(owner).items() if name not in _NOT_VARIABLES}


# By id, beside the code, which keeps that id taken.
_described_code: dict[int, tuple[types.CodeType, str, list[str]]] = {}


def _code(code: types.CodeType) -> tuple[str, list[str]]:
    """Its hash, and the names that it may look up among its globals."""
    if id(code) not in _described_code:
        names = list(code.co_names)
        parts: list[object] = [code.co_code, code.co_names, code.co_varnames, code.co_argcount]
        parts.append(getattr(code, "co_exceptiontable", None))
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                constant, inner_names = _code(constant)
                names += inner_names
            parts.append(constant)
        _described_code[id(code)] = (code, of(parts), sorted(set(names)))
    return _described_code[id(code)][1:]


def _content(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return ...


def _named_in(space: dict[str, Any], names: list[str], visited: set[int]) -> list[object]:
    """The variables with these names, and those of the installed packages among them."""
    visited.add(id(space))
    found = {name: space[name] for name in names if name in space and name not in _NOT_VARIABLES}
    modules = (it for it in found.values() if isinstance(it, types.ModuleType))
    installed = (vars(it) for it in modules if _is_installed(file_of(it) or ""))
    return [found, *(_named_in(it, names, visited) for it in installed if id(it) not in visited)]


def _function_parts(function: Any) -> list[object]:
    parts = [function.__qualname__, list(map(_content, function.__closure__ or ())), vars(function)]
    if _is_versioned(function.__code__.co_filename):
        return parts
    (digest, names), known = _code(function.__code__), function.__globals__
    used = known if "globals" in names or "eval" in names else names
    variables = _named_in(known, list(used), set())
    return [*parts, digest, function.__defaults__, function.__kwdefaults__, variables]


def _class_parts(kind: type) -> list[object]:
    module = sys.modules.get(kind.__module__)
    # A class that a config defines names one of lit's modules as its own.
    is_built_in = not kind.__module__.startswith("lit.") or vars(module).get(kind.__name__) is kind
    if module is not None and is_built_in and not file_of(module):
        return [kind.__module__, kind.__qualname__]
    return [kind.__qualname__, kind.__bases__, _variables(kind)]


def _config_parts(config: Any) -> list[object]:
    """An inherited variable is part of the key by itself, where `ignore_environment` applies."""
    environment = {
        name: value
        for name, value in config.environment.items()
        if name not in TEMPORARY_VARIABLES and os.environ.get(name) != value
    }
    withheld = sorted(os.environ.keys() - config.environment.keys() - set(TEMPORARY_VARIABLES))
    return [{**vars(config), "environment": (environment, withheld)}]


def _reduced_parts(value: Any) -> list[object]:
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(2)
    except Exception:  # noqa: BLE001
        raise Unknown(f"it holds a {type(value).__name__}") from None
    if isinstance(reduced, str):
        return [reduced]
    items = [list(it or ()) for it in reduced[3:5]]
    return [*reduced[:3], *items, getattr(value, "__dict__", None)]


def _parts(value: Any) -> list[object]:
    """What the value is made of."""
    kind = type(value)
    if kind is dict or kind is types.MappingProxyType:
        return list(value.items())
    if kind is types.FunctionType:
        return _function_parts(value)
    if isinstance(value, type):
        return _class_parts(value)
    if isinstance(value, types.ModuleType):
        is_imported = sys.modules.get(value.__name__) is value
        return [value.__name__, None if is_imported else _variables(value)]
    if isinstance(value, _DESCRIPTORS):
        return [value.__name__]
    if kind.__module__ == "logging" and kind.__name__.endswith("Logger"):
        return [value.name, value.level]
    if kind is types.BuiltinFunctionType:
        return [value.__qualname__, value.__self__]
    if kind is types.MethodType:
        return [value.__func__, value.__self__]
    if kind in (staticmethod, classmethod):
        return [value.__func__]
    if kind is property:
        return [value.fget, value.fset, value.fdel]
    if isinstance(value, PurePath):
        return [str(value)]
    if kind is TestingConfig:
        return _config_parts(value)
    if kind is LitConfig:
        return [{name: it for name, it in vars(value).items() if name not in _NOT_SETTINGS}]
    if kind.__name__ == "_lru_cache_wrapper":
        return gc.get_referents(value)
    if kind.__module__.startswith("floodlit_host."):
        return []
    if kind.__name__ in _KNOWN_BY_TYPE or value is sys.__stdout__ or value is sys.__stderr__:
        return []
    return _reduced_parts(value)


class _Description:
    def __init__(self) -> None:
        # By id, each beside the object, which keeps that id taken.
        self._numbers: dict[int, tuple[int, object]] = {}

    def of(self, value: Any) -> str:
        kind = type(value)
        if kind in _SCALARS or kind is tuple and _SCALARS.issuperset(map(type, value)):
            return repr(value)
        if kind is not tuple:
            if id(value) in self._numbers:
                return f"@{self._numbers[id(value)][0]}"
            if len(self._numbers) == _MOST_OBJECTS:
                raise Unknown(f"it holds over {_MOST_OBJECTS} objects")
            self._numbers[id(value)] = (len(self._numbers), value)
        if kind in (set, frozenset):
            # Members are numbered as they are met, so their order must not be the set's.
            value = sorted(value, key=self._without_numbering)
        is_collection = kind in (list, tuple, set, frozenset)
        texts = map(self.of, value if is_collection else _parts(value))
        return f"{kind.__name__}({','.join(texts)})"

    def _without_numbering(self, value: object) -> str:
        known = len(self._numbers)
        text = self.of(value)
        while len(self._numbers) > known:
            self._numbers.popitem()
        return text
