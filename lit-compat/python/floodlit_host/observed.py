"""A process that runs tests of a format written in Python while floodlit observes it.

It puts itself under floodlit's seccomp filter, and sends floodlit the filter's listener. Then the
two exchange JSON lines: floodlit names a test, and the process answers with "script" for each
script that the format arrives at, and at last with "ended".
"""

from __future__ import annotations

import array
import copy
import ctypes
import json
import os
import signal
import socket
import sys
import tempfile
import threading
from importlib.machinery import SourceFileLoader

import lit.Test
import lit.TestRunner
import lit.util
import lit.worker

from floodlit_host import fingerprint
from floodlit_host.channel import decode, encode
from floodlit_host.processes import become_subreaper, replace_psutil
from floodlit_host.requests import apply_marks, requested_test
from floodlit_host.runner import run_test
from floodlit_host.settings import time_limit
from floodlit_host.time_limit import Clock
from floodlit_host.traits import Unknown
from floodlit_host.tuning import copy_config, only_strings
from floodlit_host.watch import Watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from floodlit_host.main import Host

_PR_SET_NO_NEW_PRIVS = 38
_SECCOMP_SET_MODE_FILTER = 1
_INSTRUCTION_BYTES = 8
_PARAMETERS = ("test", "litConfig", "useExternalSh", "script", "tmpBase")


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def _install_filter(connection: socket.socket, wanted: dict[str, Any]) -> None:
    """Sends the listener, beside the index of the flags that the kernel took."""
    system, code = ctypes.CDLL(None), bytes(wanted["program"])
    program = _Program(len(code) // _INSTRUCTION_BYTES, code)
    system.prctl(*map(ctypes.c_ulong, (_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)))
    for index, flags in enumerate(wanted["flags"]):
        numbers = map(ctypes.c_ulong, (wanted["call"], _SECCOMP_SET_MODE_FILTER, flags))
        listener = system.syscall(*numbers, ctypes.byref(program))
        if listener >= 0:
            rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [listener]))
            connection.sendmsg([bytes([index])], [rights])
            os.close(listener)
            return
    raise OSError("seccomp was refused")


def _wait_for_observer() -> None:
    """An observed call returns only once the observer has dealt with all before it."""
    os.access(os.devnull, os.F_OK)


def _has_leftovers() -> bool:
    others = set(threading.enumerate()) - {threading.current_thread()}
    # lit cancels its timers, and does not wait for them to end.
    if any(not (isinstance(it, threading.Timer) and it.finished.is_set()) for it in others):
        return True
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _forget_earlier_reads() -> None:
    """Python and lit remember what they have read, which a later test's evidence would lack."""
    sys.path_importer_cache.clear()
    remembering = getattr(lit.util, "runCommandCached", None)
    getattr(remembering, "cache_clear", list)()
    for cell in getattr(remembering, "__closure__", None) or ():
        if isinstance(cell.cell_contents, dict):
            cell.cell_contents.clear()


def _own_copy(test: Any) -> Any:
    """Under lit, each test gets a copy of its configs by being pickled."""
    configs = {id(it): it for it in (test.config, test.suite.config)}
    return copy.deepcopy(test, {key: copy_config(it) for key, it in configs.items()})


class _Runner:
    def __init__(self, host: Host, connection: socket.socket) -> None:
        self._host, self._lit_config = host, host.lit_config
        self._connection, self._lines = connection, connection.makefile("rb")
        self._origin = (os.getpid(), threading.get_ident())
        self._parameters = dict(host.lit_config.params)
        self._clock = Clock(host.lit_config, lambda _: None)
        self._modules = fingerprint.suite_modules()
        self._names_loaded = set(sys.modules)
        # What a test imports, each with its state just then.
        self._imported: list[tuple[Any, str]] = []
        self._states: dict[int, str] = {}
        self._replace_shell()
        self._note_imports()
        self._watch = Watch()

    def serve(self) -> None:
        for line in self._lines:
            ending = self._run(decode(line))
            sys.stdout.flush()
            sys.stderr.flush()
            _wait_for_observer()
            self._connection.sendall(encode("ended", ending))

    def _run(self, request: dict[str, Any]) -> dict[str, Any]:
        shared = requested_test(self._host, request)
        if request["scope"] not in self._states:
            self._states[request["scope"]] = self._state(shared.config)
        test = _own_copy(shared)
        apply_marks(test, request["marks"])
        if request["temporary_folder"]:
            tempfile.tempdir = request["temporary_folder"]
            variables = dict.fromkeys(fingerprint.TEMPORARY_VARIABLES, request["temporary_folder"])
            os.environ.update(variables)
            test.config.environment.update(variables)
        _forget_earlier_reads()
        bash = self._lit_config.bashPath
        result = run_test(test, time_limit(test.config, self._lit_config), self._clock, False)
        self._lit_config.bashPath = bash
        new_modules = (sys.modules[name] for name in sys.modules.keys() - self._names_loaded)
        return {
            "result": result,
            "kept_state": self._has_changed(shared.config, self._states[request["scope"]]),
            "left_process": _has_leftovers(),
            "has_imported": any(map(fingerprint.file_of, new_modules)),
        }

    def _state(self, config: Any) -> str:
        variables = dict(os.environb)
        for name in fingerprint.TEMPORARY_VARIABLES:
            variables.pop(name.encode(), None)
        inherited = (repr(variables), os.getcwd(), sys.path)
        return fingerprint.of(config, self._lit_config, inherited, modules=self._modules)

    def _has_changed(self, config: Any, before: str) -> bool:
        try:
            return (
                self._state(config) != before
                or self._watch.patched() is not None
                or any(fingerprint.of(modules=[it]) != state for it, state in self._imported)
            )
        except (Unknown, OSError):
            return True

    def _note_imports(self) -> None:
        execute = SourceFileLoader.exec_module

        def exec_module(loader: Any, module: Any) -> None:
            execute(loader, module)
            if module in fingerprint.suite_modules():
                try:
                    self._imported.append((module, fingerprint.of(modules=[module])))
                except Unknown:
                    self._imported.append((module, ""))

        SourceFileLoader.exec_module = exec_module  # type: ignore[method-assign,assignment]

    def _replace_shell(self) -> None:
        lits_own = getattr(lit.TestRunner, "_runShTest", None)
        code = getattr(lits_own, "__code__", None)
        if lits_own is None or not code or code.co_varnames[: code.co_argcount] != _PARAMETERS:
            return

        def run(test: Any, litConfig: Any, useExternalSh: Any, script: Any, tmpBase: Any) -> Any:
            is_usual = litConfig is self._lit_config and self._is_usual(test, script, tmpBase)
            result = self._hand_over(test, useExternalSh, script, tmpBase) if is_usual else None
            return result or lits_own(test, litConfig, useExternalSh, script, tmpBase)

        lit.TestRunner._runShTest = run

    def _is_usual(self, test: Any, script: Any, base: Any) -> bool:
        environment, lit_config = test.config.environment, self._lit_config
        return (
            (os.getpid(), threading.get_ident()) == self._origin
            and type(script) is list
            and only_strings([base, *script, *environment, *environment.values()])
            and not (test.allowed_retries or lit_config.useValgrind or lit_config.per_test_coverage)
            and lit_config.params == self._parameters
            and self._watch.patched() is None
        )

    def _hand_over(self, test: Any, is_external: Any, script: list[str], base: str) -> Any:
        """`None` if floodlit leaves the script to lit."""
        body = {
            "name": test.getFullName(),
            "lines": script,
            "environment": dict(test.config.environment),
            "directory": os.path.dirname(test.getExecPath()),
            "scratch_base": base,
            "bash": self._lit_config.getBashPath() if is_external else None,
            "pipefail": bool(test.config.pipefail),
            "timeout": time_limit(test.config, self._lit_config),
        }
        self._connection.sendall(encode("script", body))
        answer = decode(self._lines.readline())
        return answer and lit.Test.Result(getattr(lit.Test, answer["code"]), answer["output"])


def serve(host: Host, connection: socket.socket, wanted_filter: dict[str, Any]) -> None:
    for descriptor in host.channel.descriptors():
        os.close(descriptor)
    os.setpgid(0, 0)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    become_subreaper()
    replace_psutil()
    # A compiled module would be a write outside the test's scratch files.
    sys.dont_write_bytecode = True
    lit.worker.initialize(host.lit_config, {})
    runner = _Runner(host, connection)
    try:
        _install_filter(connection, wanted_filter)
        _wait_for_observer()
        runner.serve()
    except (OSError, Unknown, json.JSONDecodeError):
        return  # floodlit notices the end, and leaves the test to the pool.
