"""The language of `when` and `until`: comparisons of results, with `and`, `or` and `not`.

Python's parser reads it, and only the forms in the tables below have a meaning. Nothing is evaluated by Python.
"""

from __future__ import annotations

import ast
import operator
import re
import warnings
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

from rolecall.graph.references import Path, StepError, look_up, path_of
from rolecall.graph.results import Decision, Failure

Values = Mapping[str, Any]
_Part = Callable[[Values], Any]
_Truth = Callable[[Any], bool]
_LONGEST = 2000
_CONSTANTS = {"true": True, "false": False, "null": None}
_WORDS = dict.fromkeys(("true", "yes", "是"), True) | dict.fromkeys(("false", "no", "否"), False)
_QUOTED_OR_REFERENCE = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\$\{\s*([\w.\[\]-]+)\s*\}""")
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: items is not None and item in items,
    ast.NotIn: lambda item, items: items is None or item not in items,
}
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
}
_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "len": lambda value: 0 if value is None else len(value),
    "lower": lambda value: "" if value is None else str(value).strip().lower(),
}
_HELP = "A condition has results, quoted text, numbers, == != < <= > >= in, + - * / %, and, or, not, len() and lower()."


class Condition:
    """Raises ValueError for text that is not in the language."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.references: list[Path] = []
        self.compared: list[tuple[Path, Any]] = []  # results that are tested against a constant
        self.tested_as_true: list[Path] = []  # results that are read as true or false
        self._named: dict[str, Path] = {}
        if len(text) > _LONGEST:
            raise ValueError(f"A condition has at most {_LONGEST} characters.")
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(f"({_QUOTED_OR_REFERENCE.sub(self._stand_in, text)}\n)", mode="eval")
            self._test = self._compile(tree.body, _truth)
            self._find_tested_as_true(tree.body)
        except (SyntaxError, RecursionError, MemoryError):
            raise ValueError(f'Cannot read the condition "{text}". {_HELP}') from None

    def holds(self, values: Values) -> bool:
        try:
            return _truth(self._test(values))
        except (TypeError, ValueError, ArithmeticError) as error:
            raise StepError(f'Cannot decide "{self.text}": {error}') from None

    def tests_a_whole_decision(self, values: Values) -> bool:
        return any(isinstance(values.get(path[0]), Decision) for path in self.references if len(path) == 1)

    def _find_tested_as_true(self, node: ast.expr) -> None:
        match node:
            case ast.BoolOp(_, items):
                for item in items:
                    self._find_tested_as_true(item)
            case ast.UnaryOp(ast.Not(), inner):
                self._find_tested_as_true(inner)
            case _ if path := self._path(node):
                self.tested_as_true.append(path)

    def _stand_in(self, found: re.Match[str]) -> str:
        """`${1.ok}` reaches steps whose ids are not Python names."""
        if found[1] is None:
            if "${" in found[0]:
                raise ValueError(f"A reference in a condition takes no quotes: {found[0]}")
            return found[0]
        name = f"_reference{len(self._named)}"
        self._named[name] = path_of(found[1])
        return name

    def _path(self, node: ast.expr) -> Path | None:
        match node:
            case ast.Name(name) if name not in _CONSTANTS:
                return self._named.get(name, (name,))
            case ast.Attribute(inner, name) if not name.startswith("__") and (path := self._path(inner)):
                return (*path, name)
            case ast.Subscript(inner, ast.Constant(str() | int() as key)) if path := self._path(inner):
                return (*path, str(key))
            case ast.Subscript(inner, ast.UnaryOp(ast.USub(), ast.Constant(int(key)))) if path := self._path(
                inner
            ):
                return (*path, str(-key))
        return None

    def _compile(self, node: ast.expr, truth: _Truth) -> _Part:
        """`truth` reads a value as true or false."""
        if path := self._path(node):
            self.references.append(path)
            return lambda values: _plain(look_up(path, values))
        match node:
            case ast.Constant(str() | int() | float() | None as constant):
                return lambda values: constant
            case ast.Name(name):
                return lambda values: _CONSTANTS[name]
            case ast.List(items) | ast.Tuple(items) if items or isinstance(node, ast.List):
                parts = [self._compile(item, truth) for item in items]
                return lambda values: [part(values) for part in parts]
            case ast.BoolOp(op, items):
                parts, combine = (
                    [self._compile(item, truth) for item in items],
                    all if isinstance(op, ast.And) else any,
                )
                return lambda values: combine(truth(part(values)) for part in parts)
            case ast.UnaryOp(ast.Not(), inner):
                part = self._compile(inner, _truth_under_not)
                return lambda values: not _truth_under_not(part(values))
            case ast.UnaryOp(ast.USub(), inner):
                part = self._compile(inner, truth)
                return lambda values: -float(part(values))
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                first, second = self._compile(left, truth), self._compile(right, truth)
                apply = _ARITHMETIC[type(op)]
                return lambda values: apply(float(first(values)), float(second(values)))
            case ast.Call(ast.Name(name), [inner], []) if name in _FUNCTIONS:
                part = self._compile(inner, truth)
                return lambda values: _FUNCTIONS[name](part(values))
            case ast.Compare(left, ops, rights):
                return self._comparison([left, *rights], ops)
        raise ValueError(f'"{ast.unparse(node)}" is not allowed in a condition. {_HELP}')

    def _comparison(self, operands: list[ast.expr], ops: list[ast.cmpop]) -> _Part:
        match operands, ops:
            case [left, ast.Constant(constant)], [ast.Eq() | ast.NotEq()] if path := self._path(left):
                self.compared.append((path, constant))
        if all(isinstance(operand, ast.Constant) for operand in operands):
            raise ValueError(
                f'The condition "{self.text}" compares constants. For a step with id 1, write ${{1}}.'
            )
        parts = [self._compile(operand, _truth) for operand in operands]

        def compare(values: Values) -> bool:
            results = [part(values) for part in parts]
            return all(_compare(op, *results[index : index + 2]) for index, op in enumerate(ops))

        return compare


def _compare(op: ast.cmpop, left: Any, right: Any) -> bool:
    if left is not None and right is not None:  # a comparison with null asks whether the step was skipped
        left, right = _comparable(left, op), _comparable(right, op)
    if isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
        if left is None or right is None:  # a skipped step is neither more nor less
            return False
        if isinstance(left, str) != isinstance(right, str):
            left, right = float(left), float(right)
    elif isinstance(op, ast.Eq | ast.NotEq) and {type(left), type(right)} in ({str, int}, {str, float}):
        # A role's reply is text, even when it is "7".
        try:
            left, right = float(left), float(right)
        except ValueError:
            return isinstance(op, ast.NotEq)
    elif isinstance(op, ast.Eq | ast.NotEq | ast.Is | ast.IsNot) and {type(left), type(right)} == {str, bool}:
        left, right = (
            _WORDS.get(_word(side), side) if isinstance(side, str) else side for side in (left, right)
        )
    return bool(_COMPARISONS[type(op)](left, right))


def _word(text: str) -> str:
    return text.strip(" \n.。!！").casefold()


def _truth(value: Any) -> bool:
    """A role's "no" is false, although it is text. So are a refusal and a failure, although they are objects."""
    match value:
        case str():
            return _WORDS.get(_word(value), bool(value))
        case Decision():
            return value.approved
        case Failure():
            return False
    return bool(value)


def _truth_under_not(value: Any) -> bool:
    _refuse_to_negate_a_failure(value)
    return _truth(value)


def _comparable(value: Any, op: ast.cmpop) -> Any:
    """An approval compares as true or false."""
    if isinstance(op, ast.NotEq | ast.IsNot | ast.NotIn):
        _refuse_to_negate_a_failure(value)
    return _truth(value) if _is_decision(value) else value


def _refuse_to_negate_a_failure(value: Any) -> None:
    """A check that failed has not said no, so neither `not is_fraud` nor `scan != "fraud"` may hold for it."""
    if isinstance(value, Failure) and not _is_decision(value):
        raise ValueError(
            f"It negates the result of a step that failed ({value.error}). Test for that first, as in "
            '"not check.failed and ...".'
        )


def _is_decision(value: Any) -> bool:
    """An approval step that is allowed to fail has its refusal in a `Failure`."""
    return isinstance(value, Decision) or (isinstance(value, Failure) and "approved" in dict(value))


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, Enum) else value
