"""After each of many random edits, a cached run has the verdicts of a plain one."""

import os
import random
import shutil
from pathlib import Path

from checking import FLOODLIT, Checks, cached_in, verdicts_of

SEED = 19
CONFIG = '[suite]\nname = "random"\nsuffixes = [".txt"]\nexec_root = "../../build/random"\n'
TESTS = {
    "read": r"reader plainly %S\..\files\a.in",
    "child": r"reader in-child %S/../FILES/sub/B.in",
    "absent": r"not tool exists %S\..\files\c.in",
    "listing": r'reader count "%S\..\files\sub\*.in" 1',
    "builtins": r"cat %S/../files/sub/*.in | diff - %S\..\files\a.in",
    "library": r'env "PATH=S:\random\files\sub;S:\random\files" S:\random\ask.exe',
}
FILES = ["a.in", "c.in", "sub/b.in", "sub/d.in", "answer0.dll", "sub/answer0.dll"]
# With these files, every test passes.
PASSING = {"a.in", "sub/b.in", "answer0.dll"}


def edit(file: Path, content: bytes | None, rng: random.Random) -> None:
    """It may keep the file and its time, or give its name another case."""
    same = [it for it in file.parent.iterdir() if it.name.lower() == file.name]
    if same and content is not None and rng.random() < 0.5:
        before = same[0].stat()
        same[0].write_bytes(content)
        os.utime(same[0], ns=(before.st_atime_ns, before.st_mtime_ns))
        return
    for old in same:
        old.unlink()
    if content is not None:
        stem = rng.choice([file.stem, file.stem.upper()])
        file.with_stem(stem).write_bytes(content)


def check(checks: Checks) -> None:
    rng, files = random.Random(SEED), checks.drive / "random/files"
    (files / "sub").mkdir(parents=True)
    shutil.copy(checks.drive / "build/ask.exe", checks.drive / "random")
    checks.write({f"random/tests/{name}.txt": f"RUN: {it}\n" for name, it in TESTS.items()})
    checks.write({"random/tests/floodlit.toml": CONFIG})
    libraries = [(checks.drive / f"build/answer{it}.dll").read_bytes() for it in (0, 1)]

    def change(name: str, mends: bool) -> None:
        good, bad = libraries if name.endswith(".dll") else (b"good", b"evil")
        mended = good if name in PASSING else None
        edit(files / name, mended if mends else rng.choice([good, bad, None]), rng)

    for name in FILES:
        change(name, mends=True)
    command = [FLOODLIT, r"S:\random\tests", "-j2", r"--path=S:\build\bin", "--cache-dir"]
    hits, ended, differing, last_hits = 0, 0, 0, set[str]()
    for step in range(checks.options.random_steps):
        change(rng.choice(FILES), mends=rng.random() < 0.7)
        found = checks.run_quietly("random", *command, r"S:\cache\random")
        plain = checks.run_quietly("random-plain", *command, r"S:\cache\plain", "--plain")
        ours, theirs = verdicts_of(found), verdicts_of(plain)
        logs = [(found[it], plain[it]) for it in theirs if ours[it] != theirs[it]]
        checks.expect(ours == theirs, f"step {step}, cached and plainly: {logs}")
        differing += ours != theirs
        ended += sum(ours[name] == "FAIL" for name in last_hits)
        last_hits = cached_in(found)
        hits += len(last_hits)
    checks.expect(hits and ended, "the random edits never ended a cached pass")
    steps = checks.options.random_steps
    checks.figures.append(
        f"{differing} of {steps} random steps differ, with {hits} hits, and {ended} later failed"
    )
