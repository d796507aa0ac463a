"""Makes the floodlit_host package importable from sources that arrive as data.

floodlit feeds this file to a bare interpreter, followed by one line of JSON.
The pool's processes run it again, under another name.
"""

from __future__ import annotations

import sys

if __name__ == "__main__" and sys.path[:1] == [""]:
    del sys.path[0]  # Files in the user's folder must not hide Python's own.

import linecache
from importlib.machinery import ModuleSpec
from types import ModuleType


class Importer:
    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.sources:
            return None
        return ModuleSpec(name, self, is_package="." not in name)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        source = self.sources[module.__name__]
        file = module.__name__.replace(".", "/") + ".py"
        # lit's messages need their caller's source to be known.
        linecache.cache[file] = (len(source), None, source.splitlines(True), file)
        exec(compile(source, file, "exec"), vars(module))  # noqa: S102


def install(sources: dict[str, str]) -> None:
    sys.meta_path.insert(0, Importer(sources))


if __name__ == "__main__":
    import json

    start = json.loads(sys.stdin.buffer.readline().decode("utf-8", "surrogateescape"))
    install(start["sources"])

    from floodlit_host.main import main

    main(start["options"], start["sources"])
