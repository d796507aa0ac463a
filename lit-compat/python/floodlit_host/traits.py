"""Reads from a lit's source how it behaves where releases differ.

That is exact for a known release. For any other lit it is a guess, which the probes correct.
"""

from __future__ import annotations

import os
from types import SimpleNamespace

import lit
import lit.ShUtil
import lit.TestRunner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from floodlit_host.package import Package


class Unknown(Exception):
    """Why this lit's tests must be left to it."""


def version() -> list[int]:
    numbers = [int(part) for part in getattr(lit, "__versioninfo__", ())[:3]]
    return numbers + [0] * (3 - len(numbers))


def _substitute(line: str, pairs: list[tuple[str, str]]) -> str | None:
    try:
        return str(lit.TestRunner.applySubstitutions([line], pairs)[0])
    except ValueError:
        return None


def fault_of_replacement(value: object) -> str | None:
    """The exception that lit raises when it applies a substitution with this value."""
    try:
        lit.TestRunner.applySubstitutions(["a"], [("b", value)])
    except (AttributeError, TypeError) as error:
        return f"{type(error).__name__}: {error}"
    return None


def _default_substitutions() -> list[str]:
    path = os.path.abspath(os.sep)
    config = SimpleNamespace(substitutions=[])
    test = SimpleNamespace(config=config, getSourcePath=lambda: path)
    return [p for p, _ in lit.TestRunner.getDefaultSubstitutions(test, path, path)]


def _guess(package: Package) -> dict[str, Any]:
    def read(*files: str) -> str:
        return b"".join(package.sources.get(it, b"") for it in files).decode("utf-8", "replace")

    runner = read("TestRunner.py", "InprocBuiltins.py", "ShellEnvironment.py")
    cat = read("builtin_commands/cat.py")
    return {
        "not_fails_on_crash": "proc_not_fail_if_crash" in runner,
        "limit_builtins": "executeBuiltinUlimit" in runner,
        "env_can_ignore": 'arg == "-i"' in runner,
        "env_prints": "'env' requires a" not in runner,
        "readfile": "%{readfile:" in runner,
        "escaped_dollar": list(lit.ShUtil.ShLexer(r'"\$"').lex()) == ["$"],
        "rm_unlinks_links": "os.path.islink(path)" in runner,
        "cat_translates_newlines": "is_text" in cat and "OS/390" not in cat and os.name != "nt",
        "cat_reads_stdin": "len(filenames) == 0" in cat,
        "glob_command": "expand_glob(args[0]" in runner,
        "tracks_colour": "findColor" in runner,
        "label_after_command": "'{dbg}': {shlex" not in runner,
        "mkdir_needs_folder": "mkdir(exist_ok=True)" in runner,
        "stages_in_process": "InProcessPipe" in runner,
        "has_output_limit": "output_limit" in runner,
        "has_normalized_slashes": "use_normalized_slashes" in runner,
        "default_substitutions": _default_substitutions(),
        "literal_replacements": _substitute("a", [("a", r"\\")]) == r"\\",
        "escapes_definitions": "value_repl" in runner,
        "rejects_temp_folder": _substitute("%T", []) is None,
        "external_readfile": "_expandLateSubstitutionsExternal" in runner,
        "names_current_test": "LIT_CURRENT_TESTCASE" in runner,
        "coverage_has_folders": '"_".join(test.path_in_suite)' in runner,
        "coverage_has_process": "-%p-%m" in runner,
        "gtest_cases_xfail": "isExpectedToFail" in read("formats/googletest.py"),
    }


def guess(package: Package) -> tuple[dict[str, Any] | None, str | None]:
    """The lit's traits, or why it has none that floodlit can rely on."""
    try:
        return _guess(package), None
    except Exception as error:  # noqa: BLE001
        return None, f"this lit is not built as floodlit expects ({error})"
