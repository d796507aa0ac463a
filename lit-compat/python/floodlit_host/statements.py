"""Gives lit's statements keys that are the same wherever the code is the same.

A key covers the statement's function and the conditions that it stands under. It ignores
layout, comments, docstrings, annotations and the version of Python.
"""

from __future__ import annotations

import ast
import hashlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_BLOCKS = ("body", "orelse", "finalbody")
_IGNORED = ("ctx", "kind", "type_comment", "annotation", "returns")
# floodlit runs these as they are, so a change in them needs no judging.
_RUN_AS_THEY_ARE = ("DiffUpdater", "LitConfig", "TestTimes", "TestingConfig", "discovery")


def is_judged(file: str) -> bool:
    return file[: -len(".py")] not in _RUN_AS_THEY_ARE


def key(*parts: str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:10]


def is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def own_fields(node: ast.AST) -> Iterator[tuple[str, Any]]:
    """Without the statements in the node."""
    has_blocks = not isinstance(node, ast.expr)
    for name, value in ast.iter_fields(node):
        is_empty = value is None or value == []
        if not (is_empty or name in _IGNORED or (has_blocks and name in _BLOCKS)):
            yield name, value


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for _, value in own_fields(node):
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST):
                yield from own_nodes(child)


def spell(value: Any) -> str:
    if isinstance(value, list):
        return "[" + ",".join(map(spell, value)) + "]"
    if not isinstance(value, ast.AST):
        return ascii(value)
    fields = ",".join(f"{name}={spell(it)}" for name, it in own_fields(value))
    kind = type(value).__name__
    # Only Python 3.8 wraps a subscript.
    return fields[len("value=") :] if kind == "Index" else f"{kind}({fields})"


def blocks(statement: ast.stmt) -> Iterator[tuple[str, list[ast.stmt]]]:
    for name in _BLOCKS:
        if getattr(statement, name, None):
            yield name, getattr(statement, name)
    for name in ("handlers", "cases"):
        for number, clause in enumerate(getattr(statement, name, ())):
            yield f"{name} {number}", clause.body


class Block:
    """A list of statements, in the scope of a function or class, under some conditions."""

    def __init__(self, body: list[ast.stmt], scope: str = "", guards: str = "") -> None:
        self.body, self.scope = body, scope
        self.statements = [
            (it, key(scope, guards, spell(it))) for it in body if not is_docstring(it)
        ]
        # This changes when a statement is removed or moved.
        self.key = key("block", *(it for _, it in self.statements))

    def inside(self, statement: ast.stmt, own_key: str) -> Iterator[tuple[str, Block]]:
        for name, body in blocks(statement):
            if isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
                yield name, Block(body, f"{self.scope}.{statement.name}".lstrip("."))
            else:
                yield name, Block(body, self.scope, own_key + name)


def constants(statement: ast.stmt) -> set[str | int]:
    """Its strings and whole numbers."""
    nodes = list(own_nodes(statement))
    if any(isinstance(it, ast.Name) and it.id == "__slots__" for it in nodes):
        return set()
    values = (it.value for it in nodes if isinstance(it, ast.Constant))
    decoded = (it.decode("latin-1") if isinstance(it, bytes) else it for it in values)
    return {it for it in decoded if isinstance(it, (str, int)) and not isinstance(it, bool)}


def names(node: ast.AST) -> set[str]:
    """The attributes and strings by which it might look a setting up."""
    nodes = list(own_nodes(node))
    strings = {it.value for it in nodes if isinstance(it, ast.Constant)}
    attributes = {it.attr for it in nodes if isinstance(it, ast.Attribute)}
    return attributes | {it for it in strings if isinstance(it, str) and it.isidentifier()}


def constant_key(scope: str, value: str | int) -> str:
    return key("constant", scope, ascii(value))


def name_key(name: str) -> str:
    return key("name", name)


def scope_key(scope: str) -> str:
    return key("scope", scope)


def all_keys(block: Block) -> Iterator[str]:
    yield from (block.key, scope_key(block.scope))
    for statement, own_key in block.statements:
        yield own_key
        yield from (constant_key(block.scope, it) for it in constants(statement))
        yield from map(name_key, names(statement))
        for _, inner in block.inside(statement, own_key):
            yield from all_keys(inner)
