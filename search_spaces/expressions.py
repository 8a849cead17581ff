"""The expressions of `where`, `when`, `require` and `${...}`, interpreted without `eval`."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

MAX_LENGTH = 500

_CONSTANTS = {"true": True, "false": False, "null": None}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "int": int,
    "round": round,
    "min": min,
    "max": max,
    "sqrt": math.sqrt,
    "log": math.log,
}
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,  # overflows at once, where `**` would build a huge integer
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_SYNTAX = f"Use names, numbers, quoted text, arithmetic, comparisons, and/or/not, {', '.join(_FUNCTIONS)}."
_TEXT_OR_QUOTED_NAME = re.compile(r"""('[^']*'|"[^"]*")|`([^`]+)`""")
_SMALLEST_SHORTFALL = 1e-12

_Evaluator = Callable[[Mapping[str, Any]], Any]


class ExpressionError(ValueError):
    """An expression that cannot be read, or cannot be computed for some values."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause)
        self.fix = fix


class Expression:
    """A condition or a value over dotted names. Any other name goes between backticks.

    >>> Expression("lr * epochs < 1e-3").holds({"lr": 1e-4, "epochs": 3})
    True
    >>> Expression("'none' if not warmup else 1 / warmup").value({"warmup": 0})
    'none'
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.names: set[str] = set()
        self._quoted: dict[str, str] = {}
        if len(text) > MAX_LENGTH:
            raise ExpressionError(f"the expression is longer than {MAX_LENGTH} characters", "Split it up.")
        try:
            self._tree = ast.parse(_TEXT_OR_QUOTED_NAME.sub(self._stand_in, text.strip()), mode="eval").body
            self._evaluate = self._compile(self._tree)
        except (SyntaxError, RecursionError, MemoryError):
            raise ExpressionError(f"`{text}` is not an expression", f"{_SYNTAX} Equality is `==`.") from None

    def _stand_in(self, match: re.Match[str]) -> str:
        if match[1]:
            return match[1]
        self._quoted[word := f"__quoted_{len(self._quoted)}"] = match[2]
        return f" {word} " if match.start() else f"{word} "

    @property
    def is_list(self) -> bool:
        """Whether it is a list, as `a < 1, b < 2` and `a < 1,000` are. As a condition, it always holds."""
        return isinstance(self._tree, ast.Tuple | ast.List)

    @property
    def compares_numbers(self) -> bool:
        """Whether it is made of comparisons, in which no text stands."""
        constants = (node.value for node in ast.walk(self._tree) if isinstance(node, ast.Constant))
        return _is_condition(self._tree) and not any(isinstance(value, str) for value in constants)

    def shortfall(self, values: Mapping[str, Any]) -> float:
        """How far it is from holding, as a share of the limit that is missed. 0 if it holds.

        >>> [Expression("ms < 20 and 4 <= n").shortfall({"ms": ms, "n": 3}) for ms in (10, 30)]
        [0.25, 0.75]
        """
        return 0.0 if self.holds(values) else max(self._distance(self._tree, values), _SMALLEST_SHORTFALL)

    def _distance(self, node: ast.expr, values: Mapping[str, Any]) -> float:
        """1 for a condition that has no near and far, or that cannot be computed."""
        try:
            if self._compile(node)(values):
                return 0.0
            if isinstance(node, ast.BoolOp):
                parts = [self._distance(part, values) for part in node.values]
                return sum(parts) if isinstance(node.op, ast.And) else min(parts)
            if not isinstance(node, ast.Compare):
                return 1.0
            terms, total = [node.left, *node.comparators], 0.0
            for symbol, left, right in zip(node.ops, terms, terms[1:], strict=False):
                one, other = self._compile(left)(values), self._compile(right)(values)
                if not _COMPARISONS[type(symbol)](one, other):
                    limit = one if isinstance(left, ast.Constant) else other
                    total += abs(one - other) / (abs(limit) or 1)
        except (ArithmeticError, KeyError, TypeError, ValueError):
            return 1.0
        return total

    def holds(self, values: Mapping[str, Any]) -> bool:
        """Whether the condition is true. `values` must have every one of `names`."""
        return bool(self.value(values))

    def value(self, values: Mapping[str, Any]) -> Any:
        try:
            return self._evaluate(values)
        except (ArithmeticError, TypeError, ValueError) as error:
            given = ", ".join(f"{name}={values[name]!r}" for name in sorted(self.names & values.keys()))
            raise ExpressionError(
                f"`{self.text}` cannot be computed for {given}: {error}",
                "Guard that case with `and` or `or`, or change the values.",
            ) from None

    def _compile(self, node: ast.expr) -> _Evaluator:
        match node:
            case ast.Constant(value=constant):
                return lambda _: constant
            case ast.Name(id=word) if word in _CONSTANTS:
                return lambda _: _CONSTANTS[word]
            case ast.Name() | ast.Attribute() if _is_dotted_name(node):
                name = self._quoted.get(word := ast.unparse(node), word)
                self.names.add(name)
                return lambda values: values[name]
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return self._apply(lambda *results: list(results), items)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return self._apply(operator.not_, [operand])
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _ARITHMETIC:
                return self._apply(_on_numbers(_ARITHMETIC[type(sign)]), [operand])
            case ast.BinOp(left=left, op=symbol, right=right) if type(symbol) in _ARITHMETIC:
                return self._apply(_on_numbers(_ARITHMETIC[type(symbol)]), [left, right])
            case ast.Call(func=ast.Name(id=word), args=arguments, keywords=[]) if word in _FUNCTIONS:
                return self._apply(_FUNCTIONS[word], arguments)
            case ast.BoolOp(op=joint, values=parts):
                combine = all if isinstance(joint, ast.And) else any
                operands = [self._compile(part) for part in parts]
                return lambda values: combine(operand(values) for operand in operands)
            case ast.IfExp(test=test, body=body, orelse=other):
                holds, first, second = map(self._compile, (test, body, other))
                return lambda values: first(values) if holds(values) else second(values)
            case ast.Compare(ops=symbols) if all(type(symbol) in _COMPARISONS for symbol in symbols):
                tests = [_COMPARISONS[type(symbol)] for symbol in symbols]
                return self._apply(
                    lambda *terms: all(test(terms[i], terms[i + 1]) for i, test in enumerate(tests)),
                    [node.left, *node.comparators],
                )
        raise ExpressionError(f"`{ast.unparse(node)}` is not allowed in an expression", _SYNTAX)

    def _apply(self, function: Callable[..., Any], arguments: list[ast.expr]) -> _Evaluator:
        operands = [self._compile(argument) for argument in arguments]
        return lambda values: function(*(operand(values) for operand in operands))


def _is_condition(node: ast.expr) -> bool:
    match node:
        case ast.BoolOp(values=parts):
            return all(map(_is_condition, parts))
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return _is_condition(operand)
        case ast.IfExp(body=body, orelse=other):
            return _is_condition(body) and _is_condition(other)
    return isinstance(node, ast.Compare)


def _is_dotted_name(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) or (isinstance(node, ast.Attribute) and _is_dotted_name(node.value))


def _on_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    def checked(*operands: Any) -> Any:
        if not all(isinstance(operand, int | float) for operand in operands):
            raise TypeError("arithmetic needs numbers")
        return function(*operands)

    return checked
