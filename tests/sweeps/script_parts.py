"""Writes small Trainer and Lightning scripts from parts, each of which keeps state in another way.

A script has 4 epochs of 6 steps. It notes each start, and each row that it trains on, and ends by writing
`result.json`. While the file `kill_at` has a step's number, it kills itself there, once.
"""

import textwrap
from dataclasses import dataclass

STEPS = 24

_HEAD = """
import collections, hashlib, itertools, json, logging, os, random, signal, sys, time
from pathlib import Path
import quick_start, numpy, torch
from torch.utils.data import DataLoader

out = Path(sys.argv[1])
out.mkdir(exist_ok=True)
print("START", flush=True)
source = torch.Generator().manual_seed(0)
NAMES = ["red", "green", "blue"]
rows = [
    {{"row": n, "x": x, "name": NAMES[int(x[0] > 0) + int(x[1] > 0)]}}
    for n, x in enumerate(torch.randn(64, 4, generator=source))
]
{split}
label_of = {{name: n for n, name in enumerate({labels})}}
after_step, before_batch, at_end = [], [], []

class Rows(torch.utils.data.Dataset):
    def __init__(self, rows):
        self.rows = rows
    def __len__(self):
        return len(self.rows)
    def __getitem__(self, place):
        row = self.rows[place]
        return {{"row": row["row"], "x": row["x"], "labels": label_of[row["name"]]}}

def collate(batch):
    batch = torch.utils.data.default_collate(batch)
    for change in before_batch:
        batch["x"] = change(batch["x"])
    return batch

class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(0.2), torch.nn.Linear(8, 3))
        self.scale = 1.0
    def forward(self, row, x, labels):
        if self.training:
            with open(out.parent / "trained_on", "a") as file:
                print(*row.tolist(), file=file)
        logits = self.layers(x) * self.scale
        return {{"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}}

network = Network()

def end_step(step):
    for call in after_step:
        call(step)
    if Path("kill_at").exists() and Path("kill_at").read_text() == str(step):
        Path("kill_at").unlink()
        os.kill(os.getpid(), signal.SIGKILL)
"""

_TAIL = """
weights = b"".join(one.detach().numpy().tobytes() for one in network.parameters())
dev_rows = [one["row"] for one in rows[48:]]
result = {"weights": hashlib.sha256(weights).hexdigest(), "score": score, "dev": dev_rows}
(out / "result.json").write_text(json.dumps(result))
"""

SPLITS = {
    "seeded": "random.seed(1); numpy.random.seed(1); torch.manual_seed(1); random.shuffle(rows)",
    "global": "random.shuffle(rows); numpy.random.shuffle(rows); rows.sort(key=lambda _: torch.rand(()))",
    "entropy": "numpy.random.default_rng().shuffle(rows)",
}
LABELS = {"sorted": "sorted(NAMES)", "set": "set(NAMES)"}

STATES = {
    "average in a plain object": """
        class Average:
            def __init__(self):
                self.shadow, self.updates = [one.detach().clone() for one in network.parameters()], 0
            def update(self, step):
                self.updates += 1
                for mean, one in zip(self.shadow, network.parameters()):
                    mean.lerp_(one.detach(), 1 / self.updates**0.5)
            def apply(self):
                for mean, one in zip(self.shadow, network.parameters()):
                    one.data.copy_(mean)
        average = Average()
        after_step.append(average.update)
        at_end.append(average.apply)
    """,
    "averaged model that is made late": """
        averaged = None
        def update_averaged(step):
            global averaged
            if step >= 3:
                averaged = averaged or torch.optim.swa_utils.AveragedModel(network.layers)
                averaged.update_parameters(network.layers)
        after_step.append(update_averaged)
        at_end.append(lambda: network.layers.load_state_dict(averaged.module.state_dict()))
    """,
    "count in a global": """
        count = 0
        def warm_up(step):
            global count
            count += 1
            network.scale = 1 + (count > 15)
        after_step.append(warm_up)
    """,
    "deque in a closure": """
        def make_window():
            window = collections.deque(maxlen=5)
            def shrink(step):
                window.append(float(network.layers[2].bias[0]))
                network.layers[2].bias.data -= sum(window) / 50
            return shrink
        after_step.append(make_window())
    """,
    "generators in a collator": """
        class Noise:
            def __init__(self):
                self.torch, self.numpy, self.python = None, numpy.random.default_rng(2), random.Random(3)
            def __call__(self, x):
                self.torch = self.torch or torch.Generator().manual_seed(1)
                size = self.numpy.random() * self.python.random()
                return x + torch.rand(x.shape, generator=self.torch) * size
        before_batch.append(Noise())
    """,
    "count in a collator": """
        calls = [0]
        def fade(x):
            calls[0] += 1
            return x * (1 + calls[0] / 100)
        before_batch.append(fade)
    """,
    "global generator in a collator": "before_batch.append(lambda x: x + torch.rand(x.shape) / 10)",
    "timer and logger": """
        class Timing:
            def __init__(self):
                self.log, self.began, self.times = logging.getLogger("own"), time.time(), []
                self.file = open(out.parent / f"times-{os.getpid()}", "w")
            def __call__(self, step):
                self.times.append(time.perf_counter())
                self.last = open(os.devnull, "w")
                print(step, file=self.file)
        after_step.append(Timing())
    """,
    "iterator": """
        scales = itertools.cycle([1.0, 1.1, 1.2, 1.3, 1.4])
        after_step.append(lambda step: setattr(network, "scale", next(scales)))
    """,
}
UNSAVEABLE = {"iterator"}

_TRAINER = """
import transformers

class Callback(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, **keywords):
        end_step(state.global_step)
    def on_train_end(self, *arguments, **keywords):
        for call in at_end:
            call()

arguments = transformers.TrainingArguments(
    str(out), num_train_epochs=4, learning_rate=0.2, lr_scheduler_type="constant", eval_strategy="epoch",
    save_strategy="epoch" if {saves} else "no", load_best_model_at_end={loads_best}, save_total_limit=1,
    metric_for_best_model="loss", report_to="none", disable_tqdm=True, use_cpu=True, label_names=["labels"],
)
# No gain is large enough, so it stops at the same epoch whatever the CPU rounds to.
stopping = [transformers.EarlyStoppingCallback(2, early_stopping_threshold=1e9)] * {stops_early}
trainer = transformers.Trainer(
    network, arguments, collate, Rows(rows[:48]), Rows(rows[48:]), callbacks=[Callback(), *stopping]
)
trainer.train()
losses = [one["eval_loss"] for one in trainer.state.log_history if "eval_loss" in one]
score = trainer.evaluate()["eval_loss"] if at_end else min(losses) if {loads_best} else losses[-1]
"""

_LIGHTNING = """
import lightning
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint

class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = network
    def training_step(self, batch, place):
        return self.network(**batch)["loss"]
    def validation_step(self, batch, place):
        self.log("eval_loss", self.network(**batch)["loss"], batch_size=8)
    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.2)

class Callback(lightning.Callback):
    def on_train_batch_end(self, trainer, *arguments):
        end_step(trainer.global_step)
    def on_train_end(self, *arguments):
        for call in at_end:
            call()

callbacks = [Callback(), *[EarlyStopping("eval_loss", min_delta=1e9, patience=2)] * {stops_early}]
callbacks += [ModelCheckpoint(out, monitor="eval_loss")] * {saves}
trainer = lightning.Trainer(
    max_epochs=4, accelerator="cpu", logger=False, callbacks=callbacks, enable_checkpointing={saves},
    enable_progress_bar=False,
)
module, dev = Module(), DataLoader(Rows(rows[48:]), 8, collate_fn=collate)
trainer.fit(module, DataLoader(Rows(rows[:48]), 8, shuffle=True, collate_fn=collate), dev)
if at_end or {loads_best}:
    trainer.validate(module, dev, ckpt_path="best" if {loads_best} else None, verbose=False)
score = float(trainer.callback_metrics["eval_loss"])
"""


@dataclass(frozen=True)
class Script:
    framework: str = "trainer"
    split: str = "seeded"
    labels: str = "sorted"
    states: tuple = ()
    saves: bool = False
    loads_best: bool = False
    stops_early: bool = False
    more: str = ""

    @property
    def text(self):
        flags = {"saves": self.saves or self.loads_best, "loads_best": self.loads_best}
        body = _TRAINER if self.framework == "trainer" else _LIGHTNING
        parts = [
            _HEAD.format(split=SPLITS[self.split], labels=LABELS[self.labels]),
            *(textwrap.dedent(one) for one in (*map(STATES.get, self.states), self.more)),
            body.format(**flags, stops_early=self.stops_early),
            _TAIL,
        ]
        return "\n".join(parts)
