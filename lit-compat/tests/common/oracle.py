"""Prints what the real lit would run for each test, as the `plans` example does for floodlit.

python3 oracle.py PACKAGE_FOLDER [lit's arguments]
"""

from __future__ import annotations

import json
import sys
from typing import Any

sys.path.insert(0, sys.argv.pop(1))

import lit.main
import lit.Test
import lit.TestRunner
import lit.worker


def record(test: Any, _: Any, external: Any, script: list[str], scratch: str) -> Any:
    test.plan = {
        "lines": script,
        "env": test.config.environment,
        "scratch_base": scratch,
        "external": bool(external),
        "retries": test.allowed_retries,
    }
    return lit.Test.Result(lit.Test.PASS)


def print_plans(tests: list[Any], lit_config: Any, *_: object) -> None:
    lit.worker.initialize(lit_config, {})
    for test in tests:
        result = lit.worker.execute(test).result
        plan = {"code": result.code.name, "output": result.output}
        if hasattr(test, "plan") and result.code is not lit.Test.UNRESOLVED:
            plan = {**test.plan, "expect_failure": result.code is lit.Test.XPASS}
        print(json.dumps([test.getFullName(), plan]))
    sys.exit(0)


lit.TestRunner._runShTest = record
lit.main.run_tests = print_plans
lit.main.main()
