"""Cuts out of a module what some of its functions need, so that the rest of it stays private."""

import ast
import symtable
from collections.abc import Iterable

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def excerpt(source: str, names: Iterable[str]) -> str:
    """The top-level statements that make or change these names, and those that they use in turn."""
    body, lines = ast.parse(source).body, source.split("\n")
    imports = [node for node in body if isinstance(node, ast.Import | ast.ImportFrom)]
    modules = {_bound(alias) for node in imports for alias in node.names}
    needed, kept = {*names, "*"}, set[ast.stmt]()
    while found := [
        node
        for node in body
        if node not in kept and node not in imports and needed & _affected(node, modules)
    ]:
        kept.update(found)
        needed.update(name for node in found for name in _used(node))
    head = [text for node in imports if (text := _import_of(node, needed))]
    rest = [_text(node, lines) for node in body if node in kept]
    return "\n\n\n".join(filter(None, ["\n".join(head), *rest])) + "\n"


def _bound(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _import_of(node: ast.Import | ast.ImportFrom, needed: set[str]) -> str:
    is_future = getattr(node, "module", None) == "__future__"
    node.names = [alias for alias in node.names if is_future or _bound(alias) in needed]
    return ast.unparse(node) if node.names else ""


def _affected(statement: ast.stmt, modules: set[str]) -> set[str]:
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    table = symtable.symtable(ast.unparse(statement), "", "exec")
    bound = {s.get_name() for s in table.get_symbols() if s.is_assigned() or s.is_imported()}
    changed = set()
    for node in ast.walk(statement):
        match node:
            case ast.Expr(ast.Call(ast.Attribute(owner))):  # as `SIZES.append(3)`
                changed |= {_root(owner)} - modules
            case ast.Attribute(owner, ctx=ast.Store()) | ast.Subscript(owner, ctx=ast.Store()):
                changed.add(_root(owner))
    return bound | changed


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _used(statement: ast.stmt) -> set[str]:
    """The module's names that it reads. An argument is not the function of the same name."""
    tables, used = [symtable.symtable(ast.unparse(statement), "", "exec")], set()
    for table in tables:
        tables += table.get_children()
        used |= {s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced()}
    return used


def _text(node: ast.stmt, lines: list[str]) -> str:
    """As it was written, which every version of Python reads alike."""
    first = min([node.lineno, *(each.lineno for each in getattr(node, "decorator_list", []))])
    text = "\n".join(lines[first - 1 : node.end_lineno])
    return text if len(ast.parse(text).body) == 1 else ast.unparse(node)  # one of `a; b`
