"""Notices when a config changes how lit runs tests."""

from __future__ import annotations

import sys

import lit.Test
import lit.worker

from floodlit_host import launcher

_WATCHED = (
    "lit.TestRunner",
    "lit.InprocBuiltins",
    "lit.ShellEnvironment",
    "lit.builtin_commands.cat",
    "lit.builtin_commands.diff",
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


class Watch:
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
