"""What the DeepSpeed backend cannot do, found without importing it."""

from collections.abc import Iterator

from sweeps.core.errors import InputError, Problem
from sweeps.core.task import Target, misfit_problem
from sweeps.own.search_spaces import Misfit

from ...models.architecture import FAMILIES, Architecture
from ...params import TrainingParams
from .config import TENSOR_FAMILIES, own_config

_MEGATRON = "Use `backend: megatron`."


def problems(
    params: TrainingParams, target: Target, model: Architecture | None, is_classifier: bool
) -> Iterator[Problem]:
    yield from map(misfit_problem, _misfits(params, target, model, is_classifier))
    if params.checkpoint:
        cause = "params.checkpoint is a Megatron checkpoint, which DeepSpeed cannot load"
        yield Problem(cause, _MEGATRON, ("params", "checkpoint"))
    try:
        own_config(params)
    except InputError as error:
        yield from error.problems


def _misfits(
    params: TrainingParams, target: Target, model: Architecture | None, is_classifier: bool
) -> Iterator[Misfit]:
    layout = target.layout
    if params.lora and layout.pipeline > 1:
        yield Misfit(
            "pipeline", "is above 1, which does not go with params.lora", "Use parallel.tensor, or ZeRO 3."
        )
    if layout.sequence:
        yield Misfit(
            "sequence", "is on, which DeepSpeed does not have", f"{_MEGATRON} Or use parallel.context."
        )
    if layout.virtual_pipeline > 1:
        yield Misfit("virtual_pipeline", "is above 1, but DeepSpeed does not interleave", _MEGATRON)
    if layout.pipeline > 1 and layout.tensor * layout.context > 1:
        yield Misfit("pipeline", "goes with neither tensor nor context ranks on DeepSpeed", _MEGATRON)
    if layout.pipeline > 1 and layout.zero > 1:
        yield Misfit("zero", f"is {layout.zero}, but a pipeline needs whole gradients", "Use 0 or 1.")
    if layout.context > 1 and is_classifier:
        yield Misfit("context", "is above 1, but a classifier needs its sequence whole", "Use parallel.data.")
    if model:
        for key, families in (("tensor", TENSOR_FAMILIES), ("pipeline", FAMILIES), ("context", FAMILIES)):
            if getattr(layout, key) > 1 and model.family not in families:
                cause = (
                    f"is {getattr(layout, key)}, but DeepSpeed cannot split a `{model.family}` model that way"
                )
                yield Misfit(key, cause, f"Use parallel.data, or one of the types {', '.join(families)}.")
        for key in ("pipeline", "context"):
            if getattr(layout, key) > 1 and (window := model.window_within(params.max_length)):
                cause = f"is above 1, which would ignore the model's sliding window of {window} tokens"
                yield Misfit(
                    key, cause, "Use parallel.tensor or parallel.data, or a max_length within the window."
                )
