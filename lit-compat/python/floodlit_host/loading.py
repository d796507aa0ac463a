"""What configs do while they load: which one fails, and what they read."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_STARTS = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.fork")


class HeldFatal:
    """Stands in for standard error, and keeps lit's fatal message back. floodlit prints
    it unless it finds a build with which the config loads."""

    def __init__(self) -> None:
        self.text = ""
        self._stream = sys.stderr
        self._is_holding = True

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        if self._is_holding and ": fatal: " in text.partition("\n")[0]:
            self.text += text
            return len(text)
        return self._stream.write(text)

    def stop(self) -> None:
        self._is_holding = False
        if sys.stderr is self:
            sys.stderr = self._stream


class Reads:
    """The files that Python opens for reading, and whether it starts a program."""

    def __init__(self) -> None:
        self.files: set[str] = set()
        self.started_programs = False

    def trace(self) -> None:
        sys.addaudithook(self._note)

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            self._add(arguments[0])
        elif event in _STARTS:
            self.started_programs = True
            if event == "subprocess.Popen" and isinstance(arguments[1], (list, tuple)):
                for word in arguments[1]:
                    self._add(word)

    def _add(self, path: object) -> None:
        if isinstance(path, (str, bytes, os.PathLike)):
            name = os.fsdecode(path)
            if not name.endswith(".pyc"):
                self.files.add(os.path.abspath(name))
