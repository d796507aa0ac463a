"""Kills process trees without psutil."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PR_SET_CHILD_SUBREAPER = 36


def _parents() -> dict[int, int]:
    if not sys.platform.startswith("linux"):
        command = ["/bin/ps", "-A", "-o", "pid=", "-o", "ppid="]
        table = subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout
        rows = [row.split() for row in table.splitlines()]
        return {int(row[0]): int(row[1]) for row in rows}
    parents = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            parents[int(name)] = int(stat.read().rpartition(b")")[2].split()[1])
    return parents


def _signal(pid: int, number: int) -> None:
    with contextlib.suppress(OSError):
        os.kill(pid, number)


def kill_tree(root: int) -> None:
    """Kills the process and its descendants. The caller itself goes last."""
    if sys.platform == "win32":
        command = ["taskkill", "/F", "/T", "/PID", str(root)]
        subprocess.run(command, capture_output=True, check=False)
        return
    tree = [root]
    found = [root]
    # A stopped process starts no more children, so this settles. The limit is for
    # the caller's own tree, which gains a `ps` each time.
    for _ in range(64):
        for pid in found:
            if pid != os.getpid():
                _signal(pid, signal.SIGSTOP)
        found = [p for p, up in _parents().items() if up in tree and p not in tree]
        if not found:
            break
        tree += found
    for pid in reversed(tree):
        _signal(pid, signal.SIGKILL)


def replace_psutil() -> None:
    util = vars(sys.modules["lit.util"])
    util["killProcessAndChildrenIsSupported"] = lambda: (True, "")
    util["killProcessAndChildren"] = kill_tree


def become_subreaper() -> bool:
    """Makes this process the parent of all that its descendants orphan. Only Linux can do that."""
    if not sys.platform.startswith("linux"):
        return False
    try:
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    except (ImportError, OSError, AttributeError):
        return False
    return True


def adopt_orphans(connection: Any) -> None:
    """Returns in a child. This process stays as the parent of all that the child's tests orphan,
    so that even a daemon remains in its tree."""
    if not become_subreaper():
        return
    child = os.fork()
    if child == 0:
        return
    try:
        connection.close()
        while os.wait()[0] != child:
            pass
        # This raises when no process is left, which saves looking for any.
        os.waitpid(-1, os.WNOHANG)
        kill_tree(os.getpid())
    finally:
        os._exit(0)
