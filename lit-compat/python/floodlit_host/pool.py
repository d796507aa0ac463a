"""Hands tests to processes that run them with lit's own code."""

from __future__ import annotations

import contextlib
import multiprocessing
import multiprocessing.reduction
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
import traceback

from floodlit_host.fingerprint import TEMPORARY_VARIABLES
from floodlit_host.processes import kill_tree
from floodlit_host.requests import apply_marks, requested_test
from floodlit_host.runner import describe
from floodlit_host.settings import time_limit
from floodlit_host.time_limit import timed_out

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from floodlit_host.main import Host

# Where processes are spawned, not forked, they start without this package.
_START = """
install(sources)
from floodlit_host.runner import serve
serve(connection, lit_config, inherited, only_test)
"""
# A format that enforces the limit itself has this long to do so, since its log says more.
_GRACE_SECONDS = 1
# A longer wait overflows on some systems.
_LONGEST_WAIT_SECONDS = 20 * 24 * 3600


class _Unpicklable(Exception):
    """The test cannot be sent to another process."""


def _pickle(value: object) -> bytes:
    try:
        return bytes(multiprocessing.reduction.ForkingPickler.dumps(value))
    except Exception as error:
        raise _Unpicklable(error) from error


def _kill(process: Any) -> None:
    kill_tree(process.pid)
    if sys.platform != "win32":
        # The group also holds children whose parents have gone.
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)


def _await_result(connection: Any, limit: float) -> Any:
    start, wait = time.time(), None
    while connection.poll(wait):
        kind, body = connection.recv()
        if kind == "result":
            return body
        if kind == "unpicklable":
            raise _Unpicklable(body)
        wait = min(limit + _GRACE_SECONDS, _LONGEST_WAIT_SECONDS) if body and limit > 0 else None
    return describe(timed_out(limit, start))


class Pool:
    """Starts a process whenever a test may run and all are busy."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._lock = threading.Lock()
        self._stopped = False
        self._processes: list[Any] = []
        self._observed: list[Any] = []
        self._idle: list[tuple[Any, Any]] = []
        self._groups = {
            str(name): threading.Semaphore(max(1, size))
            for name, size in host.lit_config.parallelism_groups.items()
            if size is not None
        }
        self._slots = threading.Semaphore(host.options["workers"] or sys.maxsize)
        self._temp = None
        self._temp_variables = {}
        if "LIT_PRESERVES_TMP" not in os.environ:
            self._temp = tempfile.mkdtemp(prefix="lit-tmp-")
            self._temp_variables = dict.fromkeys(TEMPORARY_VARIABLES, self._temp)
            os.environ.update(self._temp_variables)

    def submit(self, request: dict[str, Any]) -> None:
        threading.Thread(target=self._answer, args=(request,), daemon=True).start()

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for process in [*self._processes, *self._living_observed()]:
                _kill(process)
        if self._temp:
            shutil.rmtree(self._temp, ignore_errors=True)

    def _answer(self, request: dict[str, Any]) -> None:
        reply = {"id": request["id"]}
        try:
            if "filter" in request:
                reply["process"] = self._start_observed(request["address"], request["filter"])
            else:
                group = self._groups.get(request["group"]) or contextlib.nullcontext()
                with group, self._slots:
                    reply["result"] = self._run(request)
        except (EOFError, ConnectionError):
            reply["error"] = "the Python process that ran the test died"
        except _Unpicklable as error:
            reply["error"] = (
                f"the test's config cannot be pickled ({error}), and this system cannot fork; "
                "move the config's functions and classes into a module that it imports"
            )
        except Exception:  # noqa: BLE001
            reply["error"] = traceback.format_exc()
        if not self._stopped:
            self._host.channel.send("reply", reply)

    def _test(self, request: dict[str, Any]) -> Any:
        test = requested_test(self._host, request)
        test.config.environment.update(self._temp_variables)
        apply_marks(test, request["marks"])
        return test

    def _start_observed(self, address: str, wanted_filter: dict[str, Any]) -> int | None:
        """Returns the process's id. From then on floodlit talks to it directly."""
        from floodlit_host import observed

        # No other fork may hold the socket open.
        with self._lock, socket.socket(socket.AF_UNIX) as connection:
            if self._stopped:
                raise EOFError
            connection.connect(address)
            arguments = (self._host, connection, wanted_filter)
            fork = multiprocessing.get_context("fork")
            process = fork.Process(target=observed.serve, args=arguments)
            process.start()
            self._observed = [*self._living_observed(), process]
        return process.pid

    def _living_observed(self) -> list[Any]:
        return [process for process in self._observed if process.is_alive()]

    def _start(self, only_test: Any = None) -> tuple[Any, Any]:
        if self._stopped:
            raise EOFError
        ours, theirs = multiprocessing.Pipe()
        context: Any = multiprocessing.get_context(None if only_test is None else "fork")
        forked = context.get_start_method() == "fork"
        if not forked:
            _pickle(self._host.lit_config)
        sources = self._host.sources
        names = {
            "__name__": "floodlit_boot",
            "sources": sources,
            "connection": theirs,
            "lit_config": self._host.lit_config,
            "inherited": [*self._host.channel.descriptors(), ours.fileno()] if forked else [],
            "only_test": only_test,
        }
        process = context.Process(target=exec, args=(sources["boot"] + _START, names))
        process.start()
        theirs.close()
        self._processes.append(process)
        return process, ours

    def _run(self, request: dict[str, Any]) -> Any:
        try:
            with self._lock:
                test = self._test(request)
                pickled = _pickle(test)
                runner = self._idle.pop() if self._idle else self._start()
            return self._run_on(runner, test, pickled)
        except _Unpicklable:
            if "fork" not in multiprocessing.get_all_start_methods():
                raise
        # A fork for this test alone gives it its own copy of the config, as pickling would.
        with self._lock:
            runner = self._start(test)
        return self._run_on(runner, test, None)

    def _run_on(self, runner: tuple[Any, Any], test: Any, pickled: bytes | None) -> Any:
        process, connection = runner
        must_kill, is_reusable = True, False
        try:
            limit = time_limit(test.config, self._host.lit_config)
            limit = limit or self._host.options["default_limit"]
            connection.send((pickled, limit))
            result = _await_result(connection, limit)
            must_kill = result["code"]["name"] == "TIMEOUT"
            is_reusable = pickled is not None and not must_kill
            return result
        except (EOFError, ConnectionError):
            # Its number must not be signalled once it is another process's.
            must_kill = False
            raise
        finally:
            with self._lock:
                if is_reusable:
                    self._idle.append(runner)
                else:
                    if must_kill:
                        _kill(process)
                    self._processes.remove(process)
                    connection.close()
