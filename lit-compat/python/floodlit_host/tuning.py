"""Makes lit's own discovery cheaper, without changing what it finds."""

from __future__ import annotations

import copy
import os
from itertools import chain
from types import SimpleNamespace

import lit.discovery
import lit.formats.base

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any


def _names(folder: str, folders: bool) -> list[str]:
    """The folders or the files in a folder, without a system call for each."""
    with os.scandir(folder) as entries:
        return [
            entry.name
            for entry in entries
            if folders == (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir())
        ]


def _tests_in_folder(
    self: Any, testSuite: Any, path_in_suite: Any, litConfig: Any, localConfig: Any
) -> Iterator[Any]:
    for name in _names(testSuite.getSourcePath(path_in_suite), folders=False):
        path = (*path_in_suite, name)
        yield from self.getTestsForPath(testSuite, path, litConfig, localConfig)


def list_folders_cheaply() -> None:
    lit.formats.base.FileBasedTest.getTestsInDirectory = _tests_in_folder
    # Discovery lists a folder only to look for the folders in it.
    lit.discovery.os = SimpleNamespace(**vars(os))
    lit.discovery.os.listdir = lambda folder: _names(folder, folders=True)


def only_strings(items: Any) -> bool:
    return set(map(type, items)) <= {str}


def copy_config(config: Any) -> Any:
    """A deep copy that does not walk the long collections of strings."""
    copies: dict[int, Any] = {}
    for value in vars(config).values():
        kind = type(value)
        if kind is set:
            flat = only_strings(value)
        elif kind is dict:
            flat = only_strings(chain(value, value.values()))
        elif kind is list and set(map(type, value)) == {tuple}:
            flat = only_strings(chain.from_iterable(value))
        else:
            flat = False
        if flat:
            copies[id(value)] = value.copy()
    return copy.deepcopy(config, copies)
