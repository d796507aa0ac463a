"""Finds out how the loaded lit behaves, and whether floodlit knows all of it.

Version numbers do not tell: a development snapshot has only some of its release's changes.
"""

from __future__ import annotations

import os
import re
import sys
from types import SimpleNamespace

import lit
import lit.ShUtil
import lit.Test
import lit.TestRunner
import lit.worker

from floodlit_host import launcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_RUNNER = ("lit.TestRunner", "lit.InprocBuiltins", "lit.ShellEnvironment")
_WATCHED = (
    *_RUNNER,
    "lit.BooleanExpression",
    "lit.ShCommands",
    "lit.ShUtil",
    "lit.Test",
    "lit.formats.base",
    "lit.formats.googletest",
    "lit.formats.shtest",
    "lit.util",
    "lit.worker",
)
_DEFINITIONS = """
    CommandDirective ExpandableScriptDirective IntegratedTestKeywordParser
    InternalShellError ParserKind ScriptFatal ShellCommandResult ShellEnvironment
    SubstDirective TestUpdaterException TimeoutHelper _caching_re_compile _executeShCmd
    _expandLateSubstitutions _expandLateSubstitutionsExternal _memoize _parseKeywords
    _runShTest applySubstitutions buildPdbgCommand colonNormalizePath executeBuiltinCd
    executeBuiltinColon executeBuiltinEcho executeBuiltinExport executeBuiltinMkdir
    executeBuiltinPopd executeBuiltinPushd executeBuiltinRm executeBuiltinUlimit
    executeBuiltinUmask executeScript executeScriptInternal executeShCmd executeShTest
    expand_glob expand_glob_expressions findColor formatOutput getDefaultSubstitutions
    getTempPaths parseIntegratedTestScript parseIntegratedTestScriptCommands
    processRedirects quote_windows_command updateEnv
"""
_KEYWORDS = "RUN: XFAIL: REQUIRES: UNSUPPORTED: ALLOW_RETRIES: END. DEFINE: REDEFINE:"
_COMMANDS = "__init__.py _launch_with_limit.py cat.py diff.py"


class Unknown(Exception):
    """Why this lit's tests must be left to it."""


def version() -> list[int]:
    numbers = [int(part) for part in getattr(lit, "__versioninfo__", ())[:3]]
    return numbers + [0] * (3 - len(numbers))


def _read(*parts: str) -> str:
    with open(os.path.join(lit.__path__[0], *parts), encoding="utf-8") as file:
        return file.read()


def _require_known(what: str, found: list[str], known: str) -> None:
    unknown = sorted(set(found) - set(known.split()))
    if unknown:
        raise Unknown(f"this lit has {what} that floodlit does not know ({unknown[0]})")


def _substitute(line: str, pairs: list[tuple[str, str]]) -> str | None:
    try:
        return str(lit.TestRunner.applySubstitutions([line], pairs)[0])
    except ValueError:
        return None


def _default_substitutions() -> list[str]:
    path = os.path.abspath(os.sep)
    config = SimpleNamespace(substitutions=[])
    test = SimpleNamespace(config=config, getSourcePath=lambda: path)
    return [p for p, _ in lit.TestRunner.getDefaultSubstitutions(test, path, path)]


def _probe() -> dict[str, Any]:
    if not 18 <= version()[0] <= 23:
        name = ".".join(map(str, version()))
        raise Unknown(f"this is lit {name}, and floodlit knows lit 18 to 23")
    runner = "".join(_read(m[4:] + ".py") for m in _RUNNER if m in sys.modules)
    cat = _read("builtin_commands", "cat.py")
    definitions = re.findall(r"\n(?:def|class) (\w+)", runner)
    _require_known("a function", definitions, _DEFINITIONS)
    keywords = lit.TestRunner._parseKeywords(os.devnull, require_script=False)
    _require_known("a directive", list(keywords), _KEYWORDS)
    files = os.listdir(os.path.join(lit.__path__[0], "builtin_commands"))
    _require_known("a builtin", [f for f in files if f.endswith(".py")], _COMMANDS)
    limits = "executeBuiltinUlimit" in definitions
    if limits != ("executeBuiltinUmask" in definitions):
        raise Unknown("this lit has only one of the umask and ulimit builtins")
    return {
        "not_fails_on_crash": "proc_not_fail_if_crash" in runner,
        "limit_builtins": limits,
        "env_can_ignore": 'arg == "-i"' in runner,
        "env_prints": "sorted(cmd_shenv.env.items())" in runner,
        "readfile": "_expandLateSubstitutions" in definitions,
        "escaped_dollar": list(lit.ShUtil.ShLexer(r'"\$"').lex()) == ["$"],
        "rm_unlinks_links": "os.path.islink(path)" in runner,
        "cat_translates_newlines": "is_text" in cat and "OS/390" not in cat and os.name != "nt",
        "cat_reads_stdin": "len(filenames) == 0" in cat,
        "glob_command": "expand_glob(args[0]" in runner,
        "tracks_colour": "findColor" in definitions,
        "label_after_command": "'{dbg}': {shlex" not in runner,
        "mkdir_needs_folder": "mkdir(exist_ok=True)" in runner,
        "has_output_limit": "output_limit" in runner,
        "has_normalized_slashes": "use_normalized_slashes" in runner,
        "default_substitutions": _default_substitutions(),
        "literal_replacements": _substitute("a", [("a", r"\\")]) == r"\\",
        "escapes_definitions": "value_repl" in runner,
        "rejects_temp_folder": _substitute("%T", []) is None,
        "external_readfile": "_expandLateSubstitutionsExternal" in definitions,
        "names_current_test": "LIT_CURRENT_TESTCASE" in runner,
        "coverage_has_folders": '"_".join(test.path_in_suite)' in runner,
        "coverage_has_process": "-%p-%m" in runner,
        "gtest_cases_xfail": "isExpectedToFail" in _read("formats", "googletest.py"),
    }


def probe() -> tuple[dict[str, Any] | None, str | None]:
    """The lit's traits, or why it has none that floodlit can rely on."""
    try:
        return _probe(), None
    except Unknown as reason:
        return None, str(reason)
    except Exception as error:  # noqa: BLE001
        return None, f"this lit is not built as floodlit expects ({error})"


class Watch:
    """Notices when a config changes how lit runs tests."""

    def __init__(self) -> None:
        self._spaces: list[tuple[str, object, dict[str, object]]] = []
        for name in _WATCHED:
            module = sys.modules.get(name)
            if module is None:
                continue
            self._spaces.append((name, module, dict(vars(module))))
            for key, value in vars(module).items():
                is_own_class = isinstance(value, type) and value.__module__ == name
                if is_own_class or isinstance(value, lit.Test.ResultCode):
                    self._spaces.append((f"{name}.{key}", value, dict(vars(value))))

    def patched(self) -> str | None:
        if launcher.inherited_state() != launcher.INHERITED_AT_START:
            return "a config changes the umask or a resource limit"
        for name, owner, before in self._spaces:
            now = vars(owner)
            for key, value in before.items():
                if now.get(key) is not value:
                    return f"a config replaces {name}.{key}"
            if isinstance(owner, type):
                # A new attribute matters when it hides an inherited one.
                for key in now.keys() - before.keys():
                    if key != "__slotnames__" and hasattr(owner.__mro__[1], key):
                        return f"a config replaces {name}.{key}"
        return None
