"""Ray Tune with `reuse_actors` and ASHA, which halves at 20%, 40% and 80% of each trial's own schedule.

The script evaluates at just those shares and at its end, since ASHA looks at no others.
"""

import contextlib
import importlib
import json
import math
from pathlib import Path
from typing import Any
from unittest import mock

from sweeps.core.hardware import Hardware
from sweeps.scheduling import cluster, ray_internals

_TENTHS = (2, 4, 8, 10)


def _train(config: dict[str, Any]) -> None:
    import transformers
    from ray import tune

    def tenths(state: Any) -> int | None:
        return {math.ceil(state.max_steps * one / 10): one for one in _TENTHS}.get(state.global_step)

    class ToTune(transformers.TrainerCallback):
        def on_step_end(self, args: Any, state: Any, control: Any, **keywords: Any) -> None:
            control.should_evaluate = tenths(state) is not None

        def on_evaluate(self, args: Any, state: Any, control: Any, **keywords: Any) -> None:
            tune.report({"tenths": tenths(state), "score": keywords["metrics"][config["metric"]]})

    trainer = importlib.import_module(config["script"]).make_trainer(Path(config["folder"]), *config["point"])
    trainer.add_callback(ToTune())
    trainer.train()


def main(setup: dict[str, Any]) -> None:
    from ray import tune

    fixed = {"folder": str(Path.cwd()), "script": setup["script"], "metric": setup["metric"]}
    with (
        mock.patch.object(ray_internals, "lean", contextlib.nullcontext),  # Ray as it comes, but on loopback
        cluster.running(Hardware(({"CPU": setup["cores"]},))),
    ):
        results = tune.Tuner(
            _train,
            param_space={"point": tune.grid_search(setup["points"]), **fixed},
            tune_config=tune.TuneConfig(
                metric="score",
                mode=setup["mode"],
                scheduler=tune.schedulers.ASHAScheduler(
                    "tenths", max_t=10, grace_period=2, reduction_factor=2
                ),
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(storage_path=str(Path.cwd())),
        ).fit()
    assert not results.errors, results.errors


if __name__ == "__main__":
    main(json.loads(Path("setup.json").read_bytes()))
