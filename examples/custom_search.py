"""A search that no sweep file can describe: a define-by-run space, and a sampler of your own."""

import optuna

from sweeps import Sweep, Trial


def space(trial: optuna.Trial) -> dict[str, object]:
    optimizer = trial.suggest_categorical("optimizer", ["plain", "momentum"])
    momentum = trial.suggest_float("momentum", 0.5, 0.95) if optimizer == "momentum" else 0
    return {"lr": trial.suggest_float("lr", 1e-3, 0.5, log=True), "momentum": momentum}


class NearTheBest(optuna.samplers.RandomSampler):
    """Keeps each value of the best trial so far with even odds, and draws the others anew."""

    def sample_independent(self, study, trial, name, distribution):
        completed = study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE])
        coin = super().sample_independent(study, trial, "coin", optuna.distributions.IntDistribution(0, 1))
        if completed and coin and name in study.best_params:
            return study.best_params[name]
        return super().sample_independent(study, trial, name, distribution)


def train(trial: Trial) -> None:
    """Descends a parabola."""
    position, speed = 1.0, 0.0
    for step in range(1, 51):
        speed = trial.params["momentum"] * speed - trial.params["lr"] * 2 * position
        position += speed
        trial.report({"loss": position**2}, step=step, total=50)


results = Sweep(
    name="custom",
    trainable=train,
    space=space,
    search={"sampler": NearTheBest(seed=0), "trials": 20},
    objective={"metric": "loss", "mode": "min"},
).run()
print(results.best.params)
