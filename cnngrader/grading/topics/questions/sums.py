"""Reads a count that is written as a sum, to see which layers' terms are right. For advice only."""

import ast
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate

from cnngrader.records.evidence import Cell

_OPERATIONS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
}
LONGEST_CELL = 10_000


def terms_of(variable: str, cells: Sequence[Cell]) -> list[float]:
    """Of its last plain assignment. Nothing is run, and only floats are used, which stay small."""
    known: dict[str, list[float]] = {}
    for cell in cells:
        statements = []
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            is_short_code = cell.kind == "code" and len(cell.source) <= LONGEST_CELL
            statements = ast.parse(cell.source).body if is_short_code else []
        for statement in statements:
            match statement:
                case ast.Assign(targets=[ast.Name(name)], value=value):
                    try:
                        known[name] = _terms(value, known)
                    except (ArithmeticError, LookupError, RecursionError, TypeError):
                        known.pop(name, None)
    return known.get(variable, [])


def doubtful_layers(terms: Sequence[float], counts: Sequence[float]) -> list[int]:
    """Those whose count is neither a term, nor part of a right subtotal from either end."""

    def right_from_start(terms: Sequence[float], counts: Sequence[float]) -> int:
        subtotals = set(accumulate(terms))
        totals = enumerate(accumulate(counts), 1)
        return max((layers for layers, total in totals if total in subtotals), default=0)

    start = right_from_start(terms, counts)
    end = len(counts) - right_from_start(terms[::-1], counts[::-1])
    return [at for at in range(start, end) if counts[at] and counts[at] not in terms]


def _terms(node: ast.expr, known: dict[str, list[float]]) -> list[float]:
    match node:
        case ast.Constant(int(number) | float(number)):
            return [float(number)]
        case ast.Name(name):
            return [sum(known[name])]
        case ast.BinOp(left, ast.Add(), right):
            return _terms(left, known) + _terms(right, known)
        case ast.BinOp(left, operation, right):
            sides = sum(_terms(left, known)), sum(_terms(right, known))
            return [float(_OPERATIONS[type(operation)](*sides))]
        case ast.Call(ast.Name("sum"), [ast.List(items) | ast.Tuple(items)]):
            return [sum(_terms(item, known)) for item in items]
    raise TypeError("not plain arithmetic")
