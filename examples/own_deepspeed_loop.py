"""A DeepSpeed loop of your own under ZeRO 1, which can be pruned, paused and resumed."""

from sweeps import Sweep, Trial

STEPS = 60


def train(trial: Trial) -> None:
    import deepspeed
    import torch

    if trial.device == "cpu":  # spares a minute of compiling
        deepspeed.ops.__compatible_ops__ = {}
    deepspeed.init_distributed("gloo" if trial.device == "cpu" else None)
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))
    optimizer = torch.optim.AdamW(model.parameters(), trial.params["lr"])
    config = {"train_micro_batch_size_per_gpu": 16, "zero_optimization": {"stage": 1}}
    engine = deepspeed.initialize(model=model, optimizer=optimizer, config=config)[0]

    def loss_on(seed: int, rows: int) -> torch.Tensor:
        inputs = torch.randn(rows, 8, generator=torch.Generator().manual_seed(seed)).to(engine.device)
        return (engine(inputs) - inputs.abs().sum(1, keepdim=True)).square().mean()

    try:
        if trial.restore_dir:
            engine.load_checkpoint(trial.restore_dir)
        for step in range(engine.global_steps + 1, STEPS + 1):
            loss = loss_on(step * trial.world_size + trial.rank, 16)
            engine.backward(loss)
            engine.step()
            metrics = {"loss": loss}
            if trial.should_evaluate(step, STEPS):
                with torch.no_grad():
                    metrics["eval_loss"] = loss_on(0, 256)
            trial.report(metrics, step=step, total=STEPS, save=engine.save_checkpoint)
    finally:
        engine.destroy()  # the rank goes on to the next trial


results = Sweep(
    name="own-loop",
    trainable=train,
    ranks=2,
    space={"lr": [1e-4, 1e-3, 1e-2, 3e-2]},
    objective={"metric": "eval_loss", "mode": "min"},
).run()
print(results.best.params)
