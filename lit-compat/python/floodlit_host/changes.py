"""Finds the code of a lit that no known release has, and makes it say when it runs.

A site is something that a probe can reach: a block, a statement, or one outcome of a condition.
Each has as its parent the site from which it is reached.
"""

from __future__ import annotations

import ast

from floodlit_host import statements
from floodlit_host.statements import FUNCTIONS, Block, own_nodes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The built-in functions that the rewritten code calls.
REACH, DECIDE = "_floodlit_reach", "_floodlit_decide"
# These are the same for every test that floodlit runs in place of a lit that it has probed.
_FIXED_NAMES = """
    debug exclude_xfail isWin32CMDEXE isWindows kAvoidDevNull kIsWindows kUseCloseFDs noExecute
    normalize_slashes per_test_coverage update_tests useValgrind
"""
_FIXED_ATTRIBUTES = """
    os.linesep os.name os.pathsep os.sep platform.system sys.platform sys.version_info
"""
_SETTING_OWNERS = ("config", "environ", "litConfig", "lit_config", "params", "test")


def _last_name(node: ast.AST) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _conditions(node: ast.expr) -> list[ast.expr]:
    """What `and`, `or` and `not` are made of."""
    if isinstance(node, ast.BoolOp):
        return [it for value in node.values for it in _conditions(value)]
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return _conditions(node.operand)
    return [node]


def _conditions_in(statement: ast.stmt) -> list[ast.expr]:
    tests: list[ast.expr] = []
    for node in own_nodes(statement):
        if isinstance(node, (ast.If, ast.While, ast.IfExp, ast.Assert)):
            tests.append(node.test)
        elif isinstance(node, ast.comprehension):
            tests += node.ifs
        elif isinstance(node, ast.BoolOp):
            tests += node.values[:-1]
        elif isinstance(node, ast.Compare):
            tests.append(node)
    conditions = {id(it): it for test in tests for it in _conditions(test)}
    return [it for it in conditions.values() if not _checks_type(it)]


def _checks_type(test: ast.expr) -> bool:
    """Code often allows for types that a variable never has. What it does then is still a site."""
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], (ast.Is, ast.IsNot)):
        return isinstance(test.left, ast.Name) and isinstance(test.comparators[0], ast.Constant)
    if isinstance(test, ast.Call) and _last_name(test.func) == "isinstance":
        return all(isinstance(it, ast.Name) for it in test.args[:1])
    return False


def _call(function: str, number: int, place: ast.AST, *more: ast.expr) -> ast.Call:
    call = ast.Call(ast.Name(function, ast.Load()), [ast.Constant(number), *more], [])
    return ast.copy_location(call, place)


def _computed_attributes(tree: ast.AST) -> set[str]:
    """All that are assigned, but for those that a constructor sets to a constant or parameter."""
    plain = {
        id(target)
        for function in ast.walk(tree)
        if isinstance(function, ast.FunctionDef) and function.name == "__init__"
        for it in function.body
        if isinstance(it, ast.Assign) and isinstance(it.value, (ast.Constant, ast.Name))
        for target in it.targets
    }
    attributes = (it for it in ast.walk(tree) if isinstance(it, ast.Attribute))
    return {it.attr for it in attributes if isinstance(it.ctx, ast.Store) and id(it) not in plain}


class _Wrapper(ast.NodeTransformer):
    def __init__(self, numbers: dict[int, int]) -> None:
        self._numbers = numbers

    def visit(self, node: ast.AST) -> Any:
        number = self._numbers.get(id(node))
        visited: Any = self.generic_visit(node)
        return visited if number is None else _call(DECIDE, number, node, visited)


class Changes:
    def __init__(self, sources: dict[str, bytes], known: set[str]) -> None:
        """`sources` has the changed files, and `known` the keys of all known releases."""
        self.trees = {
            file: ast.parse(source, file)
            for file, source in sources.items()
            if statements.is_judged(file)
        }
        # The first is the import of the package.
        self.sites: list[dict[str, Any]] = []
        # New names, by which a suite may change what this lit does.
        self.settings: set[str] = set()
        self._known = known
        self._computed = {it for tree in self.trees.values() for it in _computed_attributes(tree)}
        self._file = self._scope = ""
        self._add_site(0, None)
        for file, tree in sorted(self.trees.items()):
            self._file = file
            self._decisions: dict[int, int] = {}
            self._read_definitions(Block(tree.body))
            ast.fix_missing_locations(_Wrapper(self._decisions).visit(tree))

    def _add_site(
        self, line: int, parent: int | None, is_changed: bool = False, is_optional: bool = False
    ) -> int:
        site = {"file": self._file, "function": self._scope, "line": line, "parent": parent}
        self.sites.append(
            {**site, "is_changed": is_changed, "is_optional": is_optional, "constants": []}
        )
        return len(self.sites) - 1

    def _is_new_name(self, name: str) -> bool:
        return statements.name_key(name) not in self._known

    def _note_names(self, statement: ast.stmt, scope: str, site: int) -> None:
        used = {_last_name(it) for it in own_nodes(statement)}
        lists_flags = any("getopt" in it or "options" in it for it in used)
        for value in sorted(statements.constants(statement), key=str):
            is_new = statements.constant_key(scope, value) not in self._known
            if is_new and str(value).isascii():
                self.sites[site]["constants"].append(str(value))
                if lists_flags and isinstance(value, str):
                    letters = [f"-{it}" for it in value if it.isalnum()]
                    self.sites[site]["constants"] += ["--" + value.rstrip("="), *letters]
        self.settings.update(filter(self._is_new_name, statements.names(statement)))

    def _read_definitions(self, block: Block) -> None:
        """For code that runs on import."""
        for statement, key in block.statements:
            if key not in self._known:
                self._note_names(statement, block.scope, 0)
            for _, inner in block.inside(statement, key):
                if isinstance(statement, FUNCTIONS):
                    self._read_function(inner, key)
                else:
                    self._read_definitions(inner)

    def _read_function(self, block: Block, key: str) -> None:
        if not self._known.issuperset([key, *statements.all_keys(block)]):
            outer, self._scope = self._scope, block.scope
            self._read_block(block, None, is_optional=False)
            self._scope = outer

    def _read_block(self, block: Block, parent: int | None, is_optional: bool) -> None:
        first = block.body[0]
        is_changed = block.key not in self._known
        if parent is None:
            # A function that is wholly new matters only once it is called.
            is_changed = statements.scope_key(block.scope) in self._known
        last = self._add_site(first.lineno, parent, is_changed, is_optional)
        rewritten: list[ast.stmt] = [ast.copy_location(ast.Expr(_call(REACH, last, first)), first)]
        may_have_left = False
        for statement, key in block.statements:
            is_new = key not in self._known
            last = self._add_site(statement.lineno, last, is_new, may_have_left)
            reach = ast.copy_location(ast.Expr(_call(REACH, last, statement)), statement)
            rewritten += [reach, statement]
            if is_new:
                self._note_names(statement, block.scope, last)
                self._read_conditions(statement, last)
            is_fixed = isinstance(statement, (ast.If, ast.While)) and any(
                map(self._is_fixed, _conditions(statement.test))
            )
            may_have_left = is_fixed and isinstance(statement, ast.If)
            for _, inner in block.inside(statement, key):
                if isinstance(statement, FUNCTIONS):
                    self._read_function(inner, key)
                elif isinstance(statement, ast.ClassDef):
                    self._read_definitions(inner)
                else:
                    self._read_block(inner, last, is_fixed)
        block.body[:] = rewritten

    def _read_conditions(self, statement: ast.stmt, parent: int) -> None:
        for condition in _conditions_in(statement):
            if not self._is_fixed(condition):
                # If it is never evaluated, another condition lacks an outcome.
                evaluated = self._add_site(condition.lineno, parent, is_optional=True)
                for _ in (False, True):
                    self._add_site(condition.lineno, evaluated, is_changed=True)
                self._decisions[id(condition)] = evaluated

    def _is_fixed(self, node: ast.expr) -> bool:
        """Whether no test's text can change its value."""
        if isinstance(node, ast.Constant) or _last_name(node) in _FIXED_NAMES.split():
            return True
        if isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
            return all(map(self._is_fixed, sides)) or self._is_setting(sides[-1], sides[0])
        if isinstance(node, (ast.Tuple, ast.List, ast.Set)):
            return all(map(self._is_fixed, node.elts))
        if isinstance(node, ast.Attribute):
            is_of_system = f"{_last_name(node.value)}.{node.attr}" in _FIXED_ATTRIBUTES.split()
            return is_of_system or self._is_setting(node.value, ast.Constant(node.attr))
        if not isinstance(node, ast.Call) or node.keywords:
            return False
        function, arguments = node.func, node.args
        if _last_name(function) in ("getattr", "hasattr") and len(arguments) > 1:
            owner, *arguments = arguments
        elif isinstance(function, ast.Attribute) and function.attr == "get" and arguments:
            owner = function.value
        else:
            return not arguments and _last_name(function) == "system"
        return self._is_setting(owner, arguments[0]) and all(map(self._is_fixed, arguments))

    def _is_setting(self, owner: ast.expr, name: ast.expr) -> bool:
        """floodlit compares each suite's value of such a setting with that of the probes."""
        return (
            _last_name(owner) in _SETTING_OWNERS
            and isinstance(name, ast.Constant)
            and isinstance(name.value, str)
            and name.value.isidentifier()
            and name.value not in self._computed
            and self._is_new_name(name.value)
        )
