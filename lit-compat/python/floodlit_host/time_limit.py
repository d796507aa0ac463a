"""The limit on a test's time, for formats that do not enforce it themselves."""

from __future__ import annotations

import functools
import time

import lit.Test
import lit.TestRunner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def timed_out(limit: float, start: float, output: str = "") -> Any:
    text = f"{output}\nReached timeout of {limit} seconds\n".lstrip()
    result = lit.Test.Result(lit.Test.TIMEOUT, text, time.time() - start)
    result.start = start
    return result


class Clock:
    """Times the current attempt, and tells the pool each time that it starts or stops.

    As in lit, each retry has the whole limit again, and an updater has no limit.
    """

    def __init__(self, lit_config: Any, announce: Callable[[bool], None]) -> None:
        self._announce = announce
        self._started: float | None = None
        self._test: Any = None
        self._scripts = 0
        runner = vars(lit.TestRunner)
        for name in runner.keys() & {"executeScript", "executeScriptInternal"}:
            runner[name] = _preceded_by(self._count_script, runner[name])
        updaters = getattr(lit_config, "test_updaters", [])
        updaters[:] = [_preceded_by(self._stop, updater) for updater in updaters]

    def start(self, test: Any) -> None:
        self._test, self._scripts = test, 0
        self._restart()

    def has_passed(self, limit: float) -> bool:
        return self._started is not None and 0 < limit < time.monotonic() - self._started

    def _count_script(self) -> None:
        if 0 < self._scripts <= (self._test.allowed_retries or 0):
            self._restart()
        self._scripts += 1

    def _restart(self) -> None:
        self._started = time.monotonic()
        self._announce(True)

    def _stop(self) -> None:
        self._started = None
        self._announce(False)


def _preceded_by(first: Callable[[], None], function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def both(*arguments: Any, **keywords: Any) -> Any:
        first()
        return function(*arguments, **keywords)

    return both
