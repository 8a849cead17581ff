"""Checks a tree of settings against a pydantic model, and words what is wrong with it."""

import copy
import json
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, TypeVar, get_args

import pydantic
from pydantic_core import ErrorDetails

from .errors import Key, Problem, dotted, nearest, suggest


class Section(pydantic.BaseModel):
    """Settings with fixed keys. A field's docstring becomes its description in the JSON Schema."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


Count = Annotated[int, pydantic.Field(ge=1), pydantic.BeforeValidator(_whole)]
Natural = Annotated[int, pydantic.Field(ge=0), pydantic.BeforeValidator(_whole)]
Seed = Annotated[int, pydantic.Field(ge=0, lt=2**32), pydantic.BeforeValidator(_whole)]

S = TypeVar("S", bound=Section)


def short_or_section(short: Any, section: type[Section]) -> pydantic.GetPydanticSchema:
    """Annotates a setting that is either one value or a mapping. Errors speak of the form that was used."""
    either: Any = Annotated[
        Annotated[short, pydantic.Tag("<short>")] | Annotated[section, pydantic.Tag("<section>")],
        pydantic.Discriminator(lambda value: "<section>" if isinstance(value, dict | section) else "<short>"),
    ]
    return pydantic.GetPydanticSchema(lambda _, handler: handler.generate_schema(either))


def validate(
    model: type[S], tree: Mapping[str, Any], placeholders: Mapping[str, Any], under: Key = ()
) -> tuple[S, list[Problem]]:
    """Reads `tree` as `model`, and lists what is wrong with it.

    Bad settings are dropped and required ones are taken from `placeholders`, so that the caller can go on to
    look for other problems. `under` is where the tree stands in the sweep file.
    """
    problems: list[Problem] = []
    remaining = tree
    while True:
        try:
            return model.model_validate(remaining), problems
        except pydantic.ValidationError as failure:
            errors = failure.errors()
        problems = problems or _problems(model, errors, under)
        remaining = copy.deepcopy(dict(remaining))
        for error in errors:
            _drop(remaining, _key(error))
        remaining = {**placeholders, **remaining}


def constructed(model: type[S], stored: Mapping[str, Any]) -> S:
    """Makes `model` of values that were checked when they were stored, and are not checked again.

    A hidden secret, or a stricter rule in a later release, must not keep them from being read.
    """

    def typed(value: Any, section: type[Section] | None) -> Any:
        if section and isinstance(value, list):
            return [typed(item, section) for item in value]
        return constructed(section, value) if section and isinstance(value, dict) else value

    sections = {name: next(_sections(model.model_fields[name].annotation), None) for name in stored}
    return model.model_construct(**{name: typed(value, sections[name]) for name, value in stored.items()})


def _key(error: ErrorDetails) -> Key:
    return tuple(part for part in error["loc"] if part not in ("<short>", "<section>", "[key]"))


def _drop(tree: dict[str, Any], key: Key) -> None:
    """Removes the setting at `key`, or the section around it when it is missing or is in a list."""
    head, *rest = key
    branch = tree.get(str(head))
    if rest and isinstance(branch, dict) and rest[0] in branch:
        _drop(branch, tuple(rest))
    else:
        tree.pop(str(head), None)


def _problems(model: type[Section], errors: list[ErrorDetails], under: Key) -> list[Problem]:
    problems = [_problem(model, error, under) for error in errors]
    # A misspelt key is one problem, not also a missing one.
    meant = {problem.meant for problem in problems}
    return [
        problem
        for problem, error in zip(problems, errors, strict=True)
        if error["type"] != "missing" or problem.key not in meant
    ]


def _problem(model: type[Section], error: ErrorDetails, under: Key) -> Problem:
    inner = _key(error)
    key = (*under, *inner)
    fields = _fields_at(model, inner[:-1])
    field = fields.get(str(inner[-1]))
    about = f"{inner[-1]}: {' '.join(field.description.split())}" if field and field.description else ""
    if error["type"] == "extra_forbidden":
        what = "parameter" if under == ("params",) else "key"
        close = nearest(str(inner[-1]), fields)
        meant = (*key[:-1], close) if close else None
        return Problem(f"unknown {what} `{dotted(key)}`", suggest(str(inner[-1]), fields), key, meant=meant)
    if error["type"] == "missing":
        return Problem(f"`{dotted(key)}` is missing", f"Add it. {about}".strip(), key)
    rule = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if error["type"] in ("model_type", "dict_type"):
        rule = "it should be a mapping of keys to values"
    value = json.dumps(error["input"], ensure_ascii=False, default=repr)
    value = value if len(value) <= 60 else f"{value[:57]}..."
    return Problem(f"{dotted(key)} is {value}, but {rule}", f"Change the value. {about}".strip(), key)


def _fields_at(model: type[Section], key: Key) -> dict[str, pydantic.fields.FieldInfo]:
    fields = model.model_fields
    for part in (part for part in key if not isinstance(part, int)):
        section = next(_sections(fields[str(part)].annotation), None) if part in fields else None
        fields = section.model_fields if section else {}
    return fields


def _sections(annotation: Any) -> Iterator[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections(argument)
