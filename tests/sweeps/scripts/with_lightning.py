"""A Lightning script with shuffling, dropout, a plateau scheduler, a running best and a best checkpoint.

Its arguments are an output folder, and JSON that is laid over the Trainer's settings.
"""

import hashlib
import json
import sys
from pathlib import Path

import quick_start  # noqa: F401

# isort: split
import lightning
import torch
import torchmetrics
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger

out, given = Path(sys.argv[1]), json.loads(sys.argv[2])
rate = given.pop("lr", 0.5)
torch.manual_seed(0)
inputs = torch.randn(240, 8)
labels = (inputs @ torch.randn(8) + torch.randn(240) > 0).long()


def loader(part, **options):
    return torch.utils.data.DataLoader(
        torch.utils.data.TensorDataset(inputs[part], labels[part]), 10, **options
    )


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Dropout(0.2), torch.nn.Linear(8, 2))
        self.lowest, self.epochs = torchmetrics.MinMetric(), 0

    def training_step(self, batch, place):
        loss = torch.nn.functional.cross_entropy(self.layers(batch[0]), batch[1])
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch, place):
        loss = torch.nn.functional.cross_entropy(self.layers(batch[0]), batch[1])
        self.log("val_loss", loss, prog_bar=True, sync_dist=True)
        if not self.trainer.sanity_checking:
            self.lowest.update(loss)

    def on_train_epoch_end(self):
        self.epochs += 1

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), rate, momentum=0.9)
        scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.9, patience=1)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "monitor": "val_loss"}}


model, best = Classifier(), ModelCheckpoint(monitor="val_loss")
settings = {"max_epochs": 10, "accelerator": "cpu", "log_every_n_steps": 5}
trainer = lightning.Trainer(logger=CSVLogger(out), callbacks=[best], **settings | given)
trainer.fit(model, loader(slice(200), shuffle=True), loader(slice(200, None)))
lowest = float(model.lowest.compute())
if trainer.is_global_zero:
    result = {
        "weights": hashlib.sha256(
            b"".join(one.detach().numpy().tobytes() for one in model.parameters())
        ).hexdigest(),
        "val_loss": float(trainer.callback_metrics["val_loss"]),
        "best": [Path(best.best_model_path).name, Path(best.best_model_path).exists(), lowest],
        "epochs": model.epochs,
    }
    (out / "result.json").write_text(json.dumps(result))
