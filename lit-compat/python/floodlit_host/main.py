"""The host's life: load lit, discover, then serve the pool until floodlit is done."""

from __future__ import annotations

import atexit
import contextlib
import os
import signal
import sys
import threading

from floodlit_host import launcher
from floodlit_host.channel import Channel
from floodlit_host.loading import Reads
from floodlit_host.package import Package

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from floodlit_host.catalog import Catalog
    from floodlit_host.tracing import Tracer


def _make_lit_config(options: dict[str, Any], params: dict[str, object]) -> Any:
    from lit.LitConfig import LitConfig

    from floodlit_host.settings import LIMIT_IS_PER_CONFIG

    if options["site_configs"]:
        ours = {os.path.normcase(config): site for config, site in options["site_configs"]}
        launchers = params.get("config_map")
        params["config_map"] = {**ours, **launchers} if isinstance(launchers, dict) else ours
    for parameter in options["params"]:
        name, _, value = parameter.partition("=")
        params[name] = value
    arguments = {
        "progname": os.path.basename(sys.argv[0]),
        "path": options["path"],
        "quiet": options["diagnostic_level"] == "error",
        "diagnostic_level": options["diagnostic_level"],
        "useValgrind": options["valgrind"],
        "valgrindLeakCheck": options["valgrind_leak_check"],
        "valgrindArgs": options["valgrind_args"],
        "noExecute": options["no_execute"],
        "debug": options["debug"],
        "isWindows": os.name == "nt",
        "order": options["order"],
        "params": params,
        "config_prefix": options["config_prefix"],
        "per_test_coverage": options["per_test_coverage"],
        "gtest_sharding": not options["no_gtest_sharding"],
        "maxRetriesPerTest": options["max_retries"],
        "update_tests": options["update_tests"],
    }
    code = LitConfig.__init__.__code__
    accepted = code.co_varnames[: code.co_argcount]
    if LIMIT_IS_PER_CONFIG:
        arguments["maxIndividualTestTime"] = options["timeout"]
    return LitConfig(**{k: v for k, v in arguments.items() if k in accepted})


def _force_timeout(lit_config: Any, options: dict[str, Any]) -> None:
    """Where one timeout serves the whole run, the command line's replaces the configs'."""
    from floodlit_host.settings import LIMIT_IS_PER_CONFIG

    wanted, configured = options["timeout"], lit_config.maxIndividualTestTime
    if wanted is None or wanted == configured or LIMIT_IS_PER_CONFIG:
        return
    if configured and options["diagnostic_level"] == "note":
        sys.stderr.write(
            f"{lit_config.progname}: note: The test suite configuration requested an "
            f"individual test timeout of {configured} seconds but a timeout of {wanted} "
            "seconds was requested on the command line. "
            f"Forcing timeout to be {wanted} seconds.\n"
        )
    lit_config.maxIndividualTestTime = wanted


def _file_of(module: object) -> str | None:
    file = getattr(module, "__dict__", {}).get("__file__")
    return os.path.abspath(file) if isinstance(file, str) else None


def _temporary_folder() -> str | None:
    import tempfile

    try:
        return os.path.abspath(os.fsdecode(tempfile.gettempdir()))
    except OSError:
        return None


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def _find_package() -> Package:
    """This imports none of lit's modules."""
    from importlib.util import find_spec

    spec = find_spec("lit")
    folders = list(spec.submodule_search_locations or []) if spec else []
    return Package(folders[0] if folders else os.devnull)


def _trace(package: Package, options: dict[str, Any]) -> Tracer:
    from floodlit_host import tracing

    tracer = tracing.Tracer(package, options["releases"]["files"], options["known_statements"])
    tracing.current = tracer
    tracer.install()
    return tracer


class Host:
    def __init__(self, options: dict[str, Any], sources: dict[str, str]) -> None:
        self.channel = Channel()
        self.options = options
        self.sources = sources
        self.lit_config: Any = None
        self.catalog: Catalog | None = None
        self.pool: Any = None
        self.discovering = True

    def discover(self) -> dict[str, Any]:
        script, folder = self.options["launcher"], self.options["package_folder"]
        sys.argv = [script or "lit", *self.options["command_line"]]
        if folder:
            sys.path.insert(0, folder)
        is_probing = self.options["known_statements"] is not None
        if is_probing:
            # The user has no use for what lit says of the probes.
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        params = launcher.run_launcher(script) if script else {}
        doubt = launcher.parts_imported()
        package = _find_package()
        tracer = _trace(package, self.options) if is_probing else None
        launcher.import_lit()

        import lit.Test

        from floodlit_host import catalog, processes

        processes.replace_psutil()
        codes = getattr(lit.Test.ResultCode, "all_codes", list)
        standard = {code.name for code in codes()}
        lit_config = self.lit_config = _make_lit_config(self.options, params)
        self.catalog = catalog.Catalog(self.channel, lit_config, self.options, package, doubt)
        reads = Reads()
        if self.options["traces_configs"]:
            reads.trace()
        self.catalog.discover()
        _force_timeout(lit_config, self.options)
        self.catalog.send_configs()
        made_up = {code.name: code for code in codes() if code.name not in standard}
        return {
            "parallelism_groups": {
                str(name): max(1, min(int(size), 2**31))
                for name, size in lit_config.parallelism_groups.items()
                if size is not None
            },
            "changes": tracer.begin() if tracer else None,
            "warnings": lit_config.numWarnings,
            "errors": lit_config.numErrors,
            "modules": sorted(filter(None, map(_file_of, list(sys.modules.values())))),
            "package": os.path.dirname(_file_of(lit) or ""),
            "files_read": sorted(reads.files),
            "started_programs": reads.started_programs,
            "temporary_folder": _temporary_folder(),
            "has_updaters": bool(getattr(lit_config, "test_updaters", None)),
            "xpass_is_failure": bool(lit.Test.XPASS.isFailure),
            "result_codes": [
                {"name": c.name, "label": c.label, "is_failure": bool(c.isFailure)}
                for c in made_up.values()
            ],
        }

    def serve(self) -> None:
        try:
            for request in self.channel.requests():
                if self.pool is None:
                    from floodlit_host.pool import Pool

                    self.pool = Pool(self)
                self.pool.submit(request)
        except Exception:  # noqa: BLE001
            sys.excepthook(*sys.exc_info())
        self.leave()

    def leave(self) -> None:
        try:
            if self.discovering:
                from floodlit_host.processes import kill_tree

                kill_tree(os.getpid())
            if self.pool:
                self.pool.stop()
            # Configs' clean-ups run; the interpreter's own slow one does not.
            atexit._run_exitfuncs()
            _flush()
        finally:
            os._exit(0)


def main(options: dict[str, Any], sources: dict[str, str]) -> None:
    host = Host(options, sources)
    # A terminal signals floodlit too, which then ends the host in good order. A
    # handler, unlike ignoring, is not inherited by the programs that configs start.
    signal.signal(signal.SIGINT, lambda *_: None)
    server = threading.Thread(target=host.serve, daemon=True)
    server.start()
    kind = "failed"
    try:
        kind, body = "done", host.discover()
    except launcher.LoadError as error:
        body = {"message": str(error), "lacks_lit": isinstance(error, launcher.NoLit)}
    except SystemExit as error:
        # lit's fatal() has said why, and exits with 2.
        message = f"a config ended the run with sys.exit({error.code!r})"
        body = {"message": message, "reported": error.code == 2}
    except Exception:  # noqa: BLE001
        import traceback

        message = f"lit failed while looking for tests:\n{traceback.format_exc().rstrip()}"
        body = {"message": message}
    if kind == "failed" and host.catalog:
        body.update(host.catalog.failure)
    _flush()
    host.discovering = False
    host.channel.send(kind, body)
    server.join()
