"""How a trial's reports look as Ray Tune results."""

from collections.abc import Mapping

from ray.tune import result as keys

EVENTS = "_sweep_events"
"""Carries a gang's events to the scheduler. Callbacks do not see it."""

_TUNES_OWN = {
    *keys.AUTO_RESULT_KEYS,
    *(
        keys.DONE,
        keys.SHOULD_CHECKPOINT,
        keys.RESULT_DUPLICATE,
        keys.TIMESTEPS_THIS_ITER,
        keys.EPISODES_THIS_ITER,
    ),
    *("config", "experiment_tag", EVENTS),
}


def as_result(metrics: Mapping[str, float]) -> dict[str, float]:
    """Under the user's names, except where Tune would act on one, as it stops a trial for `done`."""
    return {f"metrics/{name}" if name in _TUNES_OWN else name: value for name, value in metrics.items()}
