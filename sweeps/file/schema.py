"""A JSON Schema of the sweep file, for completion and checks in editors."""

from collections.abc import Iterator
from typing import Any

from ..core.distribution import WHOLE, installed
from ..own.search_spaces import wandb_distributions
from .settings import LINES, Settings

_NUMBERS = {"type": "array", "items": {"type": ["number", "string"]}, "minItems": 2, "maxItems": 2}
_CHOICES = {"type": "array", "minItems": 1}
_AXIS = {
    "anyOf": [
        _CHOICES,
        {"type": ["number", "boolean", "null"]},
        {
            "type": "object",
            "additionalProperties": False,
            "properties": {
                "choice": {**_CHOICES, "description": "One of these values."},
                "uniform": {**_NUMBERS, "description": "A real number from a to b."},
                "loguniform": {**_NUMBERS, "description": "From a to b, evenly in the logarithm."},
                "int": {**_NUMBERS, "description": "A whole number from a to b, both included."},
                "step": {"type": "integer", "minimum": 1, "description": "The spacing of `int`."},
                "log": {"type": "boolean", "description": "Samples `int` evenly in the logarithm."},
                "when": {"type": "string", "description": "The axis exists only where this holds."},
                **{key: {"description": "As in a W&B sweep file."} for key in wandb_distributions.KEYS},
            },
        },
    ]
}


def json_schema() -> dict[str, Any]:
    """No key is required, since a profile may supply any of them."""
    schema = Settings.model_json_schema()
    properties, definitions = schema["properties"], schema["$defs"]
    properties["space"]["additionalProperties"] = _AXIS
    for key in LINES:
        properties[key] |= {"type": ["array", "string"]}
    condition = {"type": "string", "description": "Chooses this profile, such as `gpus > 0`."}
    expect = {"type": "object", "description": "By metric: `equals`, `at_least` or `at_most`."}
    needs = {"type": ["array", "string"], "description": "The cases that must have run first."}
    overrides = {key: {"$ref": f"#/properties/{key}"} for key in properties if key != "profiles"}
    for kind, own in (("profiles", {"when": condition}), ("cases", {"expect": expect, "needs": needs})):
        properties[kind]["additionalProperties"] = {
            "type": ["object", "null"],
            "additionalProperties": False,
            "properties": own | overrides,
        }
    if installed() == WHOLE:
        schema["allOf"] = list(_rules_of_tasks(definitions))
    for section in (schema, *definitions.values()):
        section.pop("required", None)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "sweep file"}


def _rules_of_tasks(definitions: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """What `params` may hold under each built-in task. Their models are added to the `definitions`."""
    from ..own.trainables import TASKS

    for name, task in TASKS.items():
        params = task.params.model_json_schema(ref_template=f"#/$defs/{name}.{{model}}")
        definitions |= {f"{name}.{key}": part for key, part in params.pop("$defs", {}).items()}
        definitions[name] = params
        own_params = {"params": {"$ref": f"#/$defs/{name}"}}
        in_profiles = {"profiles": {"additionalProperties": {"properties": own_params}}}
        yield {
            "if": {"properties": {"trainable": {"const": name}}, "required": ["trainable"]},
            "then": {"properties": own_params | in_profiles},
        }
