"""All that we use of DeepSpeed's private API. tests/trainables/ fails when that changes."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from itertools import filterfalse
from typing import Any
from unittest import mock

import deepspeed
import torch
from deepspeed.module_inject.layers import GatherReplacedLayerParams, TensorParallel_Layer
from deepspeed.runtime.utils import clip_grad_norm_
from deepspeed.runtime.zero.stage_1_and_2 import DeepSpeedZeroOptimizer
from deepspeed.runtime.zero.utils import is_zero_param

from ...models.hugging_face import is_stand_in


def never_compile_on_cpu() -> None:
    """Turns off the shared-memory op, whose build needs a compiler and a minute, and hangs after a kill.

    Only that op looks into this table, and filling it would take each rank a second.
    """
    deepspeed.ops.__compatible_ops__ = {}


@functools.cache
def _group_of(ranks: tuple[int, ...]) -> Any:
    return torch.distributed.new_group(list(ranks))


@contextlib.contextmanager
def reusing_groups() -> Iterator[None]:
    """Makes a pipeline reuse its process groups. It would make new ones, and never free their sockets."""
    backend = deepspeed.comm.comm.cdb
    backend.new_group = lambda ranks: _group_of(tuple(ranks))
    try:
        yield
    finally:
        del backend.new_group


def grad_norm_reader(engine: Any) -> Callable[[], float]:
    """A function that gives the last step's gradient norm, which fp32 without ZeRO would discard."""
    if engine.zero_optimization():
        return lambda: float(engine.get_global_grad_norm())
    norm: list[Any] = [0.0]
    trained = [parameter for parameter in engine.module.parameters() if parameter.requires_grad]

    def clip() -> None:
        if engine.mpu:
            norm[0] = clip_grad_norm_(trained, engine.gradient_clipping(), mpu=engine.mpu)
        else:  # torch's takes all gradients at once, and does not wait for the device
            norm[0] = torch.nn.utils.clip_grad_norm_(trained, engine.gradient_clipping())

    engine.clip_fp32_gradients = clip
    return lambda: float(norm[0])


def skip_gradient_all_reduce(engine: Any) -> None:
    """Stops a single replica from copying all gradients into a bucket and back, to average with none."""
    assert hasattr(engine, "_reduce_non_expert_gradients")
    engine._reduce_non_expert_gradients = lambda gradients, bucket_size: None
    if _has_plain_zero(engine) and engine.zero_optimization_stage() == 1:
        assert hasattr(engine.optimizer, "reduce_ready_partitions_and_remove_grads")
        engine.optimizer.reduce_ready_partitions_and_remove_grads = lambda parameter, group: None


def _has_plain_zero(engine: Any) -> bool:
    """Stage 1 or 2, on the device, and with a gradient norm."""
    optimizer = engine.optimizer
    return (
        type(optimizer) is DeepSpeedZeroOptimizer
        and not optimizer.cpu_offload
        and optimizer.compute_grad_norm
    )


def find_overflow_by_norm(engine: Any) -> None:
    """Stops ZeRO's search of each gradient for an overflow. It also skips a step whose norm is not finite."""
    if _has_plain_zero(engine):
        assert hasattr(engine.optimizer, "check_overflow")
        engine.optimizer.check_overflow = lambda partition_gradients: None


def skip_at_lowest_scale(engine: Any) -> None:
    """Makes fp16 skip an overflow at its lowest loss scale, not raise. That is no crash to retry."""
    engine.optimizer.loss_scaler.raise_error_at_min_scale = False


def before_placing(call: Callable[[Any, Any], None]) -> contextlib.AbstractContextManager[Any]:
    """Makes `deepspeed.initialize` call `call` with the engine and the model, before it moves that.

    It has no hook between splitting a model and moving it to the device.
    """
    place = deepspeed.DeepSpeedEngine._configure_distributed_model

    def call_and_place(engine: Any, model: Any) -> None:
        call(engine, model)
        place(engine, model)

    return mock.patch.object(deepspeed.DeepSpeedEngine, "_configure_distributed_model", call_and_place)


def partition_one_at_a_time(engine: Any, model: Any, dtype: torch.dtype) -> None:
    """Partitions the parameters for ZeRO 3, whose engine would cast and move them all before it splits any.

    Building under `zero.Init` would avoid that too, but would draw other initial weights on each layout.
    """
    partition = None
    for parameter in filterfalse(is_zero_param, model.parameters()):
        # A copy even on CPU, since the broadcast that follows would write to a mapped file's pages.
        parameter.data = parameter.data.to(
            engine.device, dtype, copy=True, memory_format=torch.contiguous_format
        )
        if partition:
            partition([parameter])
        else:
            deepspeed.zero.Init(
                torch.nn.ParameterList([parameter]),
                engine.mpu and engine.mpu.get_data_parallel_group(),
                config_dict_or_path=engine.config,
                dtype=dtype,
                mpu=engine.mpu,
            )
            partition = parameter.convert_to_zero_parameters
    for buffer in model.buffers():
        buffer.data = buffer.data.to(engine.device)


def ndim(parameter: torch.nn.Parameter) -> int:
    """The parameter's dimensions, also after ZeRO 3 has given it the shape of an empty vector."""
    return len(getattr(parameter, "ds_shape", parameter.shape))


@contextlib.contextmanager
def initialising_adapters() -> Iterator[None]:
    """Lets `deepspeed.initialize` take a PEFT model, whose frozen weights may be stand-ins."""
    from peft.tuners.tuners_utils import BaseTunerLayer

    move = TensorParallel_Layer.move

    def move_unless_stand_in(layer: Any, tensor: torch.Tensor) -> Any:
        return tensor if is_stand_in(tensor) else move(layer, tensor)

    with (
        # AutoTP takes any module with a `weight` for a single layer, and PEFT's wrappers have one.
        mock.patch.object(BaseTunerLayer, "weight", property()),
        mock.patch.object(TensorParallel_Layer, "move", move_unless_stand_in),
        # Every rank has the same weights already, and each trial would send the whole base again.
        mock.patch.object(deepspeed.DeepSpeedEngine, "_broadcast_model", lambda engine: None),
        # Its time grows with the square of the parameters' number, which adapters triple.
        mock.patch.object(deepspeed.DeepSpeedEngine, "_check_for_duplicates", lambda engine, optimizer: None),
    ):
        yield


def whole_state(engine: Any) -> Any:
    """The unsharded state dict. All ranks call it. Under AutoTP, `save_16bit_model` has only one shard."""
    if engine.autotp_size() > 1 or engine.zero_optimization_stage() == 3:
        return engine._consolidated_16bit_state_dict()
    return engine.module.state_dict()


def whole_trained_state(engine: Any) -> dict[str, torch.Tensor]:
    """The unsharded weights that are trained. Its own gathering under AutoTP includes the frozen ones."""
    state: dict[str, torch.Tensor] = {}
    for prefix, module in engine.module.named_modules():
        if trained := {
            name: p for name, p in module.named_parameters(prefix, recurse=False) if p.requires_grad
        }:
            own = list(trained.values())
            with deepspeed.zero.GatheredParameters(own), GatherReplacedLayerParams(own, module):
                state |= {
                    name: parameter.detach().to("cpu", copy=True) for name, parameter in trained.items()
                }
    return state


def save_trained(engine: Any, folder: str, tag: str) -> None:
    """Saves a checkpoint without frozen weights. `exclude_frozen_parameters` keeps a tied output layer."""
    named = engine.module.named_parameters(remove_duplicate=False)
    frozen = {name for name, parameter in named if not parameter.requires_grad}

    def trained_state(engine: Any, **_: Any) -> dict[str, torch.Tensor]:
        return {name: value for name, value in engine.module.state_dict().items() if name not in frozen}

    with mock.patch.object(type(engine), "module_state_dict", trained_state):
        engine.save_checkpoint(folder, tag, exclude_frozen_parameters=True)
