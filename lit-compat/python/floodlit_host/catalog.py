"""Runs lit's discovery, and sends floodlit the tests and then their configs."""

from __future__ import annotations

import contextlib
import copy
import os
import sys
from types import SimpleNamespace

import lit.discovery
import lit.Test
from lit.TestingConfig import TestingConfig

from floodlit_host import fingerprint, processes, traits, tuning
from floodlit_host.launcher import LoadError
from floodlit_host.loading import HeldFatal
from floodlit_host.settings import Describer, format_of
from floodlit_host.watch import Watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from floodlit_host.channel import Channel
    from floodlit_host.package import Package

_BATCH = 1024
_TEST = lit.Test.Test


class Catalog:
    """A scope is a suite with one of its configs. Most tests are only a scope and a
    path, so they are not kept here; the pool makes them again when it needs them."""

    def __init__(
        self,
        channel: Channel,
        lit_config: Any,
        options: dict[str, Any],
        package: Package,
        doubt: str | None,
    ) -> None:
        """With a doubt, every test is left to lit."""
        self.scopes: list[tuple[Any, Any]] = []
        self.kept: list[Any] = []
        # The first config of the suite that failed to load, and what lit said of it.
        self.failure: dict[str, str] = {}
        self._channel = channel
        self._lit_config = lit_config
        self._options = options
        self._suites: dict[Any, int] = {}
        self._scope_numbers: dict[tuple[int, int], int] = {}
        # By id, beside the config, which keeps that id taken.
        self._files: dict[int, tuple[Any, list[str]]] = {}
        guessed, unknown = traits.guess(package)
        self._unknown = unknown or doubt
        is_release = package.digest in options["releases"]["packages"]
        self._describer = Describer(channel, lit_config, options, guessed or {}, package)
        body = {
            "version": traits.version(),
            "traits": guessed,
            "digest": package.digest,
            "python": sys.version,
            "needs_probes": not is_release and not self._unknown,
        }
        channel.send("lit", body)
        processes.replace_psutil()
        # floodlit reads the times itself, and survives a damaged file.
        lit.Test.read_test_times = lambda *_: {}
        self._track_files()
        changed = package.changed_files(options["releases"]["files"])
        if guessed and not changed & {"discovery.py", "formats/base.py"}:
            tuning.list_folders_cheaply()
        self._watch = Watch()

    def discover(self) -> None:
        get_tests = lit.discovery.getTests

        def stream(path: str, lit_config: Any, suites: Any, *rest: Any) -> Any:
            suite, tests = get_tests(path, lit_config, suites, *rest)
            if self._send_tests(tests):
                return suite, [None]  # lit only asks whether there were any.
            if suite and self._options["sole_input"] and not os.path.exists(path):
                inside = lit.discovery.getTestSuite(path, lit_config, suites)[1]
                if not os.path.exists(suite.getSourcePath(inside)):
                    raise LoadError(
                        f"did not discover any tests for provided path(s): {path} does not exist"
                    )
            return suite, []

        def outermost(*arguments: Any) -> Any:
            # A config or a format may run discovery of its own.
            lit.discovery.getTests = get_tests
            try:
                return stream(*arguments)
            finally:
                lit.discovery.getTests = outermost

        lit.discovery.getTests = outermost
        lit.discovery.find_tests_for_inputs(self._lit_config, self._options["inputs"])
        lit.discovery.getTests = get_tests

    def send_configs(self) -> None:
        """This comes last, because a config can change an earlier one, or lit itself."""
        self._unknown = self._unknown or self._watch.patched()
        for suite in self._suites:
            self._send_suite(suite)
        for suite, config in self.scopes:
            self._channel.send("scope", self._scope(suite, config))

    def _files_of(self, config: Any) -> list[str]:
        return self._files.setdefault(id(config), (config, []))[1]

    def _track_files(self) -> None:
        load = TestingConfig.load_from_path

        def load_from_path(config: Any, path: str, litConfig: Any) -> None:
            self._files_of(config).append(os.path.realpath(path))
            held = sys.stderr = HeldFatal()
            try:
                load(config, path, litConfig)
            except BaseException:
                # A config that loads another fails after it, with no message of its own.
                said = self.failure.get("held_back", "") + held.text
                self.failure = {"suite": self._files_of(config)[0], "held_back": said}
                raise
            finally:
                held.stop()
            # The config has caught whatever failed in it.
            sys.stderr.write(self.failure.get("held_back", "") + held.text)
            self.failure = {}

        def inherit(parent: Any) -> Any:
            config = tuning.copy_config(parent)
            self._files_of(config).extend(self._files_of(parent))
            return config

        TestingConfig.load_from_path = load_from_path
        lit.discovery.copy = SimpleNamespace(deepcopy=inherit, copy=copy.copy)

    def _send_suite(self, suite: Any) -> None:
        config = suite.config
        pairs = [pair for pair in config.substitutions if len(pair) == 2]
        body = {
            "name": str(suite.name),
            "source_root": str(suite.source_root),
            "exec_root": str(suite.exec_root),
            "features": sorted(map(str, config.available_features)),
            "substitutions": [(str(a), str(b)) for a, b in pairs],
        }
        self._channel.send("suite", body)

    def _scope(self, suite: Any, config: Any) -> dict[str, Any]:
        group = getattr(config, "parallelism_group", None)
        files = list(self._files_of(config) or self._files_of(suite.config))
        unknown = {"runner": {"python": self._unknown}}
        return {
            "suite": self._suites[suite],
            "suite_name": str(suite.config.name),
            "files": files,
            "group": None if group is None or callable(group) else str(group),
            **(unknown if self._unknown else self._describer.describe(config, files)),
        }

    def _scope_number(self, suite: Any, config: Any) -> int:
        key = (id(suite), id(config))
        if key not in self._scope_numbers:
            if suite not in self._suites:
                self._suites[suite] = len(self._suites)
                self._unknown = self._unknown or self._watch.patched()
            self._scope_numbers[key] = len(self.scopes)
            self.scopes.append((suite, config))
        return self._scope_numbers[key]

    def _send_tests(self, tests: Iterable[Any]) -> bool:
        names: list[str] = []
        batch: dict[str, Any] = {}
        current: tuple[Any, ...] = ()
        attributes = 0
        for test in tests:
            config, path = test.config, test.path_in_suite
            group = getattr(config, "parallelism_group", None)
            group = group(test) if callable(group) else None
            key = (test.suite, config, path[:-1], group)
            if key != current or len(names) == _BATCH:
                if names:
                    self._channel.send("tests", batch)
                current, names = key, []
                attributes = len(vars(_TEST(test.suite, path, config)))
                batch = {
                    "scope": self._scope_number(test.suite, config),
                    "folder": "".join(part + "/" for part in path[:-1]),
                    "group": None if group is None else str(group),
                    "names": names,
                }
            if (
                type(test) is _TEST
                and len(vars(test)) == attributes
                and not (test.file_path or test.xfails or test.requires or test.unsupported)
                and test.allowed_retries == getattr(config, "test_retry_attempts", 0)
                and path
                # The pool gets the parts back by splitting at each slash.
                and "/" not in "".join(path)
            ):
                names.append(path[-1])
            else:
                special = {"names": list(path[-1:]) or [""], "kept": self._keep(test)}
                self._channel.send("tests", {**batch, **special})
        if names:
            self._channel.send("tests", batch)
        return bool(current)

    def _keep(self, test: Any) -> dict[str, Any]:
        self.kept.append(test)
        kept = {
            "id": len(self.kept) - 1,
            "file": str(test.getFilePath()),
            "full_name": test.getFullName(),
        }
        results = getattr(test, "gtest_json_file", None)
        if results:
            kept["shard"] = {
                "results": results,
                "case_folder": "".join(part + "/" for part in test.path_in_suite[:-2]),
                **self._shard_command(test),
            }
        elif self._describer.may_observe():
            own = {name: it for name, it in vars(test).items() if name not in ("config", "suite")}
            with contextlib.suppress(traits.Unknown):
                kept["fingerprint"] = fingerprint.of(type(test), own)
        return kept

    def _shard_command(self, test: Any) -> dict[str, Any]:
        try:
            native = not self._unknown and format_of(test.config) == "gtest"
        except traits.Unknown:
            native = False
        if not native or type(test) is not _TEST:
            return {}
        variables = [
            ("GTEST_OUTPUT", "json:" + test.gtest_json_file),
            ("GTEST_SHUFFLE", str(int(self._options["order"] == "random"))),
        ]
        if self._lit_config.gtest_sharding:
            index, total = test.path_in_suite[-2:]
            for name, value in (
                ("GTEST_TOTAL_SHARDS", total),
                ("GTEST_SHARD_INDEX", index),
            ):
                variables.append((name, os.environ.get(name, value)))
        command = test.config.test_format.prepareCmd([test.file_path])
        return {"argv": list(map(str, command)), "variables": variables}
