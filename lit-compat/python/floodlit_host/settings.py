"""Describes a lit config as data."""

from __future__ import annotations

import copy
import os
import sys
from itertools import chain
from pathlib import PurePath

import lit.formats
import lit.TestingConfig

from floodlit_host import fingerprint
from floodlit_host.traits import Unknown, fault_of_replacement
from floodlit_host.tuning import only_strings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from floodlit_host.channel import Channel
    from floodlit_host.package import Package

# Taken now, because a config may put its own classes under these names.
_FORMATS = {lit.formats.ShTest: "sh", lit.formats.GoogleTest: "gtest"}
_CAPTURES = getattr(lit.TestingConfig, "SubstituteCaptures", None)
LIMIT_IS_PER_CONFIG = (
    "maxIndividualTestTime" in lit.TestingConfig.TestingConfig.__init__.__code__.co_varnames
)


def format_of(config: Any) -> str:
    test_format = config.test_format
    kind = type(test_format)
    if kind not in _FORMATS:
        raise Unknown(f"the test format is {kind.__name__}")
    for name in vars(test_format):
        if hasattr(kind, name):
            raise Unknown(f"a config replaces the test format's {name}")
    return _FORMATS[kind]


def retries(config: Any, options: dict[str, Any]) -> Any:
    return getattr(config, "test_retry_attempts", options["max_retries"] or 0)


def time_limit(config: Any, lit_config: Any) -> Any:
    """In seconds, or 0 for none. Older lits have one limit for the whole run."""
    return (config if LIMIT_IS_PER_CONFIG else lit_config).maxIndividualTestTime


def _as_reason(error: Exception) -> str:
    is_worded = isinstance(error, Unknown)
    return str(error) if is_worded else f"the config holds an unusual value ({error})"


def _count(value: object, what: str) -> int:
    if not isinstance(value, int) or not 0 <= value < 2**32:
        raise Unknown(f"{what} is {value!r}")
    return int(value)


def _strings(items: Any, what: str) -> list[str]:
    if not isinstance(items, (list, tuple, set, frozenset)) or not only_strings(items):
        raise Unknown(f"{what} is not a collection of strings")
    return list(items)


def _substitutions(pairs: Any) -> tuple[tuple[str, str, bool, str | None], ...]:
    """Each pattern, its replacement, whether that may name groups, and what lit raises at it."""
    rows: list[tuple[str, str, bool, str | None]] = []
    for pattern, value in pairs:
        if type(pattern) is str and type(value) is str:
            rows.append((pattern, value, False, None))
        elif type(pattern) is str and type(value) is _CAPTURES:
            rows.append((pattern, str(value), True, None))
        elif type(pattern) is str and (value is None or isinstance(value, (PurePath, int))):
            rows.append((pattern, str(value), False, fault_of_replacement(value)))
        else:
            raise Unknown(f"the substitution {pattern!r} is not a pair of strings")
    return tuple(rows)


def _brief(value: object) -> str | None:
    """`None` for a value that is as good as unset."""
    if isinstance(value, (str, int, float)):
        return None if value is False else ascii(value)
    return None if value is None else type(value).__name__


def _named_values(config: Any, lit_config: Any) -> tuple[tuple[str, str], ...]:
    """All that a lit's new code could look up by name."""
    spaces = {
        "config": vars(config),
        "format": vars(config.test_format),
        "lit": vars(lit_config),
        "parameter": lit_config.params,
        "variable": os.environ,
        "test's variable": config.environment,
        "feature": dict.fromkeys(config.available_features, True),
    }
    values: dict[str, str] = {}
    for kind, space in spaces.items():
        for name, value in space.items():
            is_collection = isinstance(value, (list, tuple, set, dict))
            brief = f"{len(value)} items" if is_collection else _brief(value)
            if brief is not None:
                values[str(name)] = f"{values.get(str(name), '')}{kind} {brief};"
    return tuple(values.items())


class Describer:
    def __init__(
        self,
        channel: Channel,
        lit_config: Any,
        options: dict[str, Any],
        traits: dict[str, Any],
        package: Package,
    ) -> None:
        self._channel = channel
        self._lit_config = lit_config
        self._options = options
        self._traits = traits
        self._is_release = package.digest in options["releases"]["packages"]
        self._package = package
        self._shared_fingerprint: str | None = None
        self._tables: dict[str, dict[object, int]] = {}
        self._bash: dict[object, str] = {}

    def describe(self, config: Any, files: list[str]) -> dict[str, Any]:
        """How a scope's tests run. `files` are its configs."""
        try:
            return {"runner": {"native": self._describe(config, format_of(config))}}
        except Exception as error:  # noqa: BLE001
            reason = _as_reason(error)
        if not self.may_observe():
            return {"runner": {"python": reason}}
        try:
            described = {"reason": reason, "fingerprint": self._fingerprint(config, files)}
            return {"runner": {"native": self._describe(config, "python")}, "format": described}
        except Exception as error:  # noqa: BLE001
            obstacle = _as_reason(error)
            return {"runner": {"python": reason + f", and {obstacle}" * (obstacle != reason)}}

    def may_observe(self) -> bool:
        """Whether floodlit may observe and cache what a format's own Python code does."""
        options = ("no_execute", "per_test_coverage", "update_tests", "valgrind")
        if sys.platform != "linux" or any(map(self._options.get, options)):
            return False
        import multiprocessing

        # Otherwise lit's workers lack what the configs left in memory, and a fork would have it.
        chosen = multiprocessing.get_start_method(allow_none=True)
        return (chosen or multiprocessing.get_all_start_methods()[0]) == "fork"

    def _fingerprint(self, config: Any, files: list[str]) -> str:
        if self._shared_fingerprint is None:
            modules = filter(None, map(fingerprint.file_of, sys.modules.copy().values()))
            self._shared_fingerprint = fingerprint.of(
                (self._package.digest, sys.version, sys.executable, sys.path, os.getcwd()),
                fingerprint.of_files(sorted(modules)),
                self._lit_config,
                modules=fingerprint.suite_modules(),
            )
        return fingerprint.of(self._shared_fingerprint, fingerprint.of_files(files), config)

    def _table(self, kind: str, rows: tuple[object, ...]) -> int:
        """Sends the rows once, however many configs share them."""
        known = self._tables.setdefault(kind, {})
        number = known.get(rows)
        if number is None:
            number = known[rows] = len(known)
            self._channel.send(kind, rows)
        return number

    def _bash_path(self) -> str:
        key = (self._lit_config.bashPath, *self._lit_config.path)
        if key not in self._bash:
            # On a copy: lit looks only once all configs are read.
            self._bash[key] = copy.copy(self._lit_config).getBashPath()
        return self._bash[key]

    def _describe(self, config: Any, kind: str) -> dict[str, Any]:
        lit_config, params = self._lit_config, self._lit_config.params
        test_format = config.test_format
        # A format's own code can read any of floodlit's variables.
        environment = tuple((os.environ if kind == "python" else config.environment).items())
        if not only_strings(chain.from_iterable(environment)):
            raise Unknown("the environment holds something other than strings")
        if any("=" in name or "\0" in name + value for name, value in environment):
            raise Unknown("the environment holds an invalid variable")
        features = sorted(_strings(config.available_features, "available_features"))
        substitutions: tuple[object, ...] = ()
        preamble, external = [], False
        if kind == "sh":
            pairs = chain(test_format.extra_substitutions, config.substitutions)
            substitutions = _substitutions(pairs)
            preamble = _strings(test_format.preamble_commands, "preamble_commands")
            external = bool(getattr(test_format, "execute_external", False))
        output_limit = None
        if self._traits["has_output_limit"]:
            output_limit = _count(int(params.get("output_limit", 10240)), "output_limit")
        recursion_limit = config.recursiveExpansionLimit
        if recursion_limit is not None:
            recursion_limit = _count(recursion_limit, "recursiveExpansionLimit")
        valgrind = lit_config.valgrindArgs if lit_config.useValgrind else []
        named_values = () if self._is_release else _named_values(config, lit_config)
        return {
            "named_values": self._table("named_values", named_values),
            "substitutions": self._table("substitutions", substitutions),
            "environment": self._table("environment", environment),
            "features": self._table("features", tuple(features)),
            "settings": {
                "gtest": kind == "gtest",
                "bash": self._bash_path() if external else None,
                "preamble": preamble,
                "unsupported": bool(config.unsupported),
                "pipefail": bool(config.pipefail),
                "limit_to_features": _strings(config.limit_to_features or [], "limit_to_features"),
                "recursion_limit": recursion_limit,
                "retries": _count(retries(config, self._options), "test_retry_attempts"),
                "timeout": _count(time_limit(config, lit_config), "the timeout"),
                "valgrind": _strings(valgrind, "valgrindArgs"),
                "no_execute": bool(lit_config.noExecute),
                "per_test_coverage": bool(lit_config.per_test_coverage),
                "windows": bool(lit_config.isWindows),
                "normalize_slashes": self._traits["has_normalized_slashes"]
                and bool(params.get("use_normalized_slashes")),
                "output_limit": output_limit,
                "preserve_tmp": "LIT_PRESERVES_TMP" in os.environ,
                "directory": os.getcwd(),
            },
        }
