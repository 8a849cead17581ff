"""The expressions of `where`, `when` and `${...}`: arithmetic and comparisons, interpreted without `eval`."""

import ast
import math
import operator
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

_Evaluator = Callable[[Mapping[str, Any]], Any]


class ExpressionError(ValueError):
    """An expression that cannot be read, or cannot be computed for some values."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause)
        self.fix = fix


class Expression:
    """A condition or a value over dotted names.

    >>> Expression("lr * epochs < 1e-3").holds({"lr": 1e-4, "epochs": 3})
    True
    >>> Expression("'none' if not warmup else 1 / warmup").value({"warmup": 0})
    'none'
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.names: set[str] = set()
        if len(text) > MAX_LENGTH:
            raise ExpressionError(f"the expression is longer than {MAX_LENGTH} characters", "Split it up.")
        try:
            self._evaluate = self._compile(ast.parse(text.strip(), mode="eval").body)
        except (SyntaxError, RecursionError, MemoryError):
            raise ExpressionError(f"`{text}` is not an expression", f"{_SYNTAX} Equality is `==`.") from None

    def holds(self, values: Mapping[str, Any]) -> bool:
        """Whether the condition is true. `values` must have every one of `names`."""
        return bool(self.value(values))

    def value(self, values: Mapping[str, Any]) -> Any:
        try:
            return self._evaluate(values)
        except (ArithmeticError, TypeError, ValueError) as error:
            given = ", ".join(f"{name}={values[name]!r}" for name in sorted(self.names))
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
                name = ast.unparse(node)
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


def _is_dotted_name(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) or (isinstance(node, ast.Attribute) and _is_dotted_name(node.value))


def _on_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    def checked(*operands: Any) -> Any:
        if not all(isinstance(operand, int | float) for operand in operands):
            raise TypeError("arithmetic needs numbers")
        return function(*operands)

    return checked
