"""The lit.cfg.py of the probes' suite."""

from __future__ import annotations

import os
import pathlib
from typing import Any

import lit.formats
import lit.TestingConfig

config: Any = globals()["config"]
root = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))


class Adapter:
    """Each folder's own config calls this. It is pickled as None, since no test needs it."""

    def __reduce__(self) -> Any:
        return type(None), ()

    def __deepcopy__(self, _: object) -> Adapter:
        return self

    def __call__(self, config: Any, folder: str) -> None:
        config.pipefail = not folder.endswith("no-pipefail")
        config.unsupported = folder == "unsupported"
        if folder.endswith("limit"):
            config.maxIndividualTestTime = 9
        if folder.startswith("bash"):
            self._use_bash(config)
        elif folder == "none":
            config.substitutions += [("%none", None), ("%path", pathlib.Path(root))]
        elif folder == "only":
            config.limit_to_features = ["yes"]
        elif folder == "preamble":
            config.test_format = lit.formats.ShTest(
                extra_substitutions=[("%extra", "%first"), ("%last", "earlier")],
                preamble_commands=["note first %extra", "note second"],
            )
        elif folder == "recursion":
            config.recursiveExpansionLimit = 2
        elif folder == "retries":
            config.test_retry_attempts = 2

    def _use_bash(self, config: Any) -> None:
        for more in ({"force_execute_external": True}, {}):
            try:
                config.test_format = lit.formats.ShTest(execute_external=True, **more)
                return
            except (TypeError, ValueError):
                pass
        # This lit has no external shell, so no suite can use it.
        config.unsupported = True


config.name = "probes"
config.suffixes = [".test"]
config.test_format = lit.formats.ShTest()
config.test_source_root = os.path.join(root, "sources")
config.test_exec_root = os.path.join(root, "out")
config.environment = {"PATH": os.path.join(root, "bin"), "A": "configured", "EMPTY": ""}
config.available_features = {"yes", "also", "Upper", "target=x86_64-linux-gnu", "c++2.0_a"}
config.adapt = Adapter()
config.substitutions = [
    ("%in", os.path.join(root, "in")),
    ("%first", "%last+1"),
    ("%last", "end"),
    ("%back", "%first"),
    ("%loop", "%loop."),
    ("%twice", "%back%back"),
    ("%thrice", "%twice"),
    ("%slash", r"a\\b"),
    ("%percents", "%%last"),
    ("%blank", ""),
    ("%{given}", "configured"),
    ("%{long}er", "longer"),
    ("%{long}est", "longest"),
    ("%{short}er", "shorter"),
    (r"(?<!-)\bword\b", "replaced"),
    (r"%pair\((\w+),(\w+)\)", lit.TestingConfig.SubstituteCaptures(r"\2.\1")),
]
