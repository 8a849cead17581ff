import graphlib
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from search_spaces.axes import AxisError, parse_axis
from search_spaces.expressions import Expression, ExpressionError
from search_spaces.identity import canonical, stable_hash
from search_spaces.layouts import Layout, ModelShape, batch_misfits, model_misfits
from search_spaces.space import Space


def space(where=(), fixed=None, **axes):
    parsed = [parse_axis(name, written) for name, written in axes.items()]
    return Space(parsed, [Expression(text) for text in where], fixed)


@given(st.dictionaries(st.sampled_from("abcd"), st.lists(st.integers(), min_size=1, max_size=4, unique=True)))
def test_a_grid_has_every_combination_once(axes):
    points = list(space(**axes).grid())
    assert len({canonical(point) for point in points}) == len(points) == math.prod(map(len, axes.values()))
    assert all(point in space(**axes) for point in points)


def test_a_conditional_axis_exists_only_where_its_condition_holds_even_when_written_first():
    conditional = space(momentum={"choice": [0.5, 0.9], "when": "opt == 'sgd'"}, opt=["adam", "sgd"])
    assert list(conditional.grid()) == [
        {"opt": "adam"},
        {"opt": "sgd", "momentum": 0.5},
        {"opt": "sgd", "momentum": 0.9},
    ]
    assert {"opt": "adam", "momentum": 0.5} not in conditional


def test_conditions_that_need_each_other_are_refused():
    with pytest.raises(graphlib.CycleError):
        space(a={"choice": [1], "when": "b > 0"}, b={"choice": [1], "when": "a > 0"})


def test_a_constraint_sees_fixed_values_and_skips_inactive_axes():
    constrained = space(["a * model.width < 10", "b > 5"], {"model.width": 4}, a=[2, 3])
    assert constrained.broken_constraint({"a": 2}) is None
    assert constrained.broken_constraint({"a": 3}).text == "a * model.width < 10"


def test_integer_axes_include_both_ends():
    assert [point["n"] for point in space(n={"int": [2, 8], "step": 3}).grid()] == [2, 5, 8]


@pytest.mark.parametrize(
    "written",
    [[], None, "1, 2", {}, {"uniform": [2, 1]}, {"loguniform": [0, 1]}, {"int": [0.5, 2]}, {"uniform": [1]}],
)
def test_malformed_axes_are_refused(written):
    with pytest.raises(AxisError):
        parse_axis("x", written)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 < a <= 2", True),
        ("a ** 3 % 5 == 3 and not a // 3", True),
        ("name in ['adam', 'lion'] or 1 / 0", True),
        ("max(a, 7) - abs(-a) != 5", False),
        ("flag == true", True),
    ],
)
def test_expressions(text, expected):
    assert Expression(text).holds({"a": 2, "name": "adam", "flag": True}) is expected


@pytest.mark.parametrize(
    "text",
    ["open('x', 'w')", "().__class__", "a[0]", "lambda: 1", "a = 1", "[x for x in a]", "-" * 499 + "a."],
)
def test_expressions_cannot_run_code(text):
    with pytest.raises(ExpressionError):
        Expression(text)


@pytest.mark.parametrize("text", ["9 ** 9 ** 9 ** 9 > a", "'x' * 9999999999 == a", "a / 0 > 1"])
def test_expressions_that_cannot_be_computed_say_so(text):
    with pytest.raises(ExpressionError, match="cannot be computed for a=1"):
        Expression(text).holds({"a": 1})


def test_the_hash_ignores_spelling_and_never_changes():
    assert stable_hash({"a": 3.0, "b": [1e-5]}) == stable_hash({"b": [0.00001], "a": 3}) == "620521e98231"
    assert len({stable_hash(value) for value in (1, True, "1", [1], None)}) == 5


def test_misfits_show_the_arithmetic():
    (heads,) = model_misfits(Layout(tensor=8), ModelShape(12, heads=12, kv_heads=12, ffn=3072))
    assert "12 % 8 != 0" in heads.cause
    assert heads.fix == "Use one of 1, 2, 3, 4, 6, 12."
    (batch,) = batch_misfits(Layout(data=3), 32)
    assert "32 % 3 != 0" in batch.cause
    assert not list(model_misfits(Layout(tensor=4), ModelShape(12, heads=12, kv_heads=12, ffn=3072)))
