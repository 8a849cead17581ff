def train(trial):
    table = {0.001: [0.72, 0.80, 0.88], 0.01: [0.65, 0.75, 0.91]}
    repeat = trial.params.get("fold", trial.params.get("seed"))
    trial.report({"accuracy": table.get(trial.params["lr"], [0.5] * 3)[repeat]})
