"""JSON lines to and from floodlit, on descriptors that configs do not know."""

from __future__ import annotations

import json
import os
import threading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any


def encode(kind: str, body: object) -> bytes:
    line = json.dumps({kind: body}, ensure_ascii=False) + "\n"
    try:
        return line.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return line.encode("utf-8", "replace")


def decode(line: bytes) -> Any:
    return json.loads(line.decode("utf-8", "surrogateescape"))


class Channel:
    def __init__(self) -> None:
        self._reader = os.fdopen(os.dup(0), "rb")
        if os.name == "nt":
            self._writer = os.fdopen(os.dup(1), "wb")
            os.dup2(2, 1)
        else:
            # Standard input is a socket, which leaves standard output to the configs.
            self._writer = os.fdopen(os.dup(0), "wb")
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        self._lock = threading.Lock()

    def descriptors(self) -> list[int]:
        return [self._reader.fileno(), self._writer.fileno()]

    def send(self, kind: str, body: object) -> None:
        data = encode(kind, body)
        with self._lock:
            try:
                self._writer.write(data)
                self._writer.flush()
            except OSError:
                pass  # floodlit is gone, which the reading thread acts on.

    def requests(self) -> Iterator[dict[str, Any]]:
        """Ends at an empty line, or when floodlit is gone."""
        try:
            for line in self._reader:
                if not line.strip():
                    return
                yield decode(line)
        except OSError:
            return
