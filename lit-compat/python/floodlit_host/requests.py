"""Makes the test that one of floodlit's requests names."""

from __future__ import annotations

import copy

import lit.Test

from floodlit_host.settings import retries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from floodlit_host.main import Host

_MARKER = "lit-unsupported-marker"


def requested_test(host: Host, request: dict[str, Any]) -> Any:
    """It shares its config with other tests."""
    assert host.catalog is not None
    if request["kept"] is not None:
        return copy.copy(host.catalog.kept[request["kept"]])
    suite, config = host.catalog.scopes[request["scope"]]
    test = lit.Test.Test(suite, tuple(request["path"].split("/")), config)
    test.allowed_retries = retries(config, host.options)
    return test


def apply_marks(test: Any, marks: dict[str, bool]) -> None:
    """Does what --xfail, --unsupported and their opposites do."""
    if marks["xfail"]:
        test.xfails = [*test.xfails, "*"]
    if marks["unsupported"] and not marks["unsupported_not"]:
        test.config.available_features.add(_MARKER)
        test.unsupported = [*test.unsupported, _MARKER]
    for name in ("xfail_not", "exclude_xfail", "unsupported_not"):
        if marks[name]:
            setattr(test, name, True)
