"""One of the pool's processes.

It sends pairs: ("clock", whether the test's time now runs), then ("result", its description), or
("unpicklable", why) for a test that it cannot load.
"""

from __future__ import annotations

import glob
import json
import os
import pickle
import shutil
import signal
import sys
import time
import traceback

import lit.formats
import lit.Test
import lit.TestRunner
import lit.worker

from floodlit_host.processes import adopt_orphans, replace_psutil
from floodlit_host.time_limit import Clock, timed_out

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace")
    return "" if value is None else str(value)


def _metric(name: object, metric: Any) -> dict[str, Any]:
    # JSON has no NaN or infinity.
    value = json.loads(json.dumps(metric.todata()), parse_constant=lambda _: None)
    return {"name": str(name), "text": str(metric.format()), "value": value}


def describe(result: Any) -> dict[str, Any]:
    code = result.code
    updates = getattr(result, "test_updater_outputs", [])
    return {
        "code": {
            "name": code.name,
            "label": getattr(code, "label", code.name),
            "is_failure": bool(code.isFailure),
        },
        "output": _text(result.output),
        "elapsed": float(result.elapsed or 0),
        "start": float(getattr(result, "start", None) or 0),
        "attempts": getattr(result, "attempts", 1),
        "max_attempts": getattr(result, "max_allowed_attempts", None) or 1,
        "updater_outputs": [_text(text) if text else None for text in updates],
        "missing_features": [],
        "metrics": [_metric(*item) for item in result.metrics.items()],
        "micro_results": [(str(k), describe(v)) for k, v in result.microResults.items()],
    }


def _remove_scratch_files(test: Any) -> None:
    """An updater must not take what floodlit's own attempt left for the test's output."""
    base = lit.TestRunner.getTempPaths(test)[1]
    for path in glob.glob(glob.escape(base) + ".tmp*"):
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        else:
            os.remove(path)


def _result_in(returned: Any) -> Any:
    """`returned` may be a result, a test that has one, or a collection with either."""
    for item in returned if isinstance(returned, (list, tuple)) else [returned]:
        result = _result_in(item) if isinstance(item, (list, tuple)) else item
        result = getattr(result, "result", result)
        if isinstance(result, lit.Test.Result):
            return result
    return None


def _execute(test: Any) -> Any:
    """Runs the test as lit's worker does, whatever that returns."""
    returned = _result_in(lit.worker.execute(test))
    if test.result is None:
        if returned is None:
            raise TypeError("lit.worker.execute gave the test no result")
        # This is where an expected failure gets its code.
        test.setResult(returned)
    return test.result


def run_test(test: Any, limit: float, clock: Clock, updating: bool) -> dict[str, Any]:
    start = time.time()
    try:
        if updating and type(test.config.test_format) is lit.formats.ShTest:
            _remove_scratch_files(test)
        clock.start(test)
        result = _execute(test)
        if clock.has_passed(limit) and result.code is not lit.Test.TIMEOUT:
            return describe(timed_out(limit, start, _text(result.output)))
        described = describe(result)
        if result.code is lit.Test.UNSUPPORTED:
            described["missing_features"] = test.getMissingRequiredFeatures()
        return described
    except (Exception, KeyboardInterrupt):  # noqa: BLE001
        output = f"Exception during script execution:\n{traceback.format_exc()}\n"
        result = lit.Test.Result(lit.Test.UNRESOLVED, output, time.time() - start)
        result.start = start
        return describe(result)


def serve(connection: Any, lit_config: Any, inherited: list[int], only_test: Any) -> None:
    """Runs each test that it is sent. With `only_test`, it runs that one in place of the first."""
    for descriptor in inherited:
        os.close(descriptor)
    if sys.platform != "win32":
        os.setpgid(0, 0)
        # Outside the terminal's foreground group, a write could otherwise stop it.
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    adopt_orphans(connection)
    replace_psutil()
    lit.worker.initialize(lit_config, {})
    clock = Clock(lit_config, lambda running: connection.send(("clock", running)))
    # It is only imported for the probes.
    tracing = sys.modules.get("floodlit_host.tracing")
    try:
        while True:
            pickled, limit = connection.recv()
            try:
                test = pickle.loads(pickled) if only_test is None else only_test
            except Exception as error:  # noqa: BLE001
                connection.send(("unpicklable", str(error)))
                continue
            result = run_test(test, limit, clock, getattr(lit_config, "update_tests", False))
            if tracing:
                result["metrics"] = [{"name": "sites", "text": "", "value": tracing.current.take()}]
            sys.stdout.flush()
            sys.stderr.flush()
            connection.send(("result", result))
            if only_test is not None:
                return
    except (EOFError, OSError):
        return  # The pool is gone.
