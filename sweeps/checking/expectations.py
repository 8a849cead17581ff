"""What a case expects of its metrics, and whether it got that."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import pydantic

from ..errors import Problem, suggest
from ..validation import Section, validate


def _number_or_name(value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise ValueError("it should be a number, or the name of a case")
    return value


class Expectation(Section):
    equals: Annotated[float | str, pydantic.PlainValidator(_number_or_name)]
    """A number, or the name of the case whose value this one's must equal."""
    tolerance: Annotated[float, pydantic.Field(ge=0)] = 0
    """The largest absolute difference that passes."""


def read_expectations(case: str, cases: Mapping[str, Any]) -> tuple[dict[str, Expectation], list[Problem]]:
    """The case's expectations by metric, and what is wrong with them."""
    key, written = ("cases", case, "expect"), cases[case].get("expect") or {}
    if not isinstance(written, dict) or not all(isinstance(rule, dict) for rule in written.values()):
        fix = "Write it like `expect: {loss: {equals: other_case, tolerance: 1e-5}}`."
        return {}, [Problem(f"cases.{case}.expect is not a mapping from metrics to expectations", fix, key)]
    expectations, problems = {}, []
    for metric, rule in written.items():
        expectations[metric], found = validate(Expectation, rule, {"equals": 0}, (*key, metric))
        problems += found
        others = [name for name in cases if name != case]
        if isinstance(other := expectations[metric].equals, str) and other not in others:
            problems.append(
                Problem(f"there is no other case `{other}`", suggest(other, others), (*key, metric))
            )
    return expectations, problems


def unmet(
    expectations: Mapping[str, Expectation],
    own: Mapping[str, float],
    cases: Mapping[str, Mapping[str, float]],
) -> Iterator[str]:
    """The expectations that `own` metrics fail. A metric that either case lacks fails."""
    for metric, expected in expectations.items():
        other = expected.equals
        wanted = cases[other].get(metric) if isinstance(other, str) else other
        if metric not in own:
            yield f"{metric} was not reported"
        elif wanted is None:
            yield f"the case {other} has no {metric} to compare with"
        elif abs(own[metric] - wanted) > expected.tolerance:
            source = f" of {other}" if isinstance(other, str) else ""
            distance = f"more than {expected.tolerance:g} from the {wanted:.9g}{source}"
            yield f"{metric} is {own[metric]:.9g}, {distance}"
