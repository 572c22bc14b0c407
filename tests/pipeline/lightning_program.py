"""Trains under Lightning on two ranks, then resumes from checkpoints. It writes what each saw."""

import json
import os
import sys
from pathlib import Path

FILES, EPOCHS = 21, 3


def train(rank, folder):
    os.environ["LOCAL_RANK"] = str(rank)  # Lightning then starts no process of its own.
    import lightning
    import torch
    from lightning.pytorch.callbacks import ModelCheckpoint

    import ogive as og
    from ogive import fn
    from ogive.torch import Loader

    @og.pipeline_def(batch_size=2, seed=3, drop_last=True)
    def pipeline(kind, rank):
        files = [folder / "sample.jpg"] * FILES
        options = {"shard_id": rank, "num_shards": 2, "random_shuffle": True}
        if kind == "sampler":
            options = {
                "sampler": torch.utils.data.DistributedSampler(files, 2, rank, drop_last=True)
            }
        return fn.readers.file(files=files, **options)[1], fn.random.uniform()

    class Model(lightning.LightningModule):
        def __init__(self, kind):
            super().__init__()
            self.kind, self.weight, self.seen = kind, torch.nn.Parameter(torch.zeros(1)), []

        def train_dataloader(self):
            return Loader(pipeline(self.kind, self.global_rank))

        def training_step(self, batch, _):
            self.seen.append([self.current_epoch, *(x.ravel().tolist() for x in batch)])
            return self.weight.sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    def fit(kind, name, checkpoint=None, **options):
        model = Model(kind)
        trainer = lightning.Trainer(
            max_epochs=EPOCHS,
            accelerator="cpu",
            devices=2,
            strategy="ddp",
            default_root_dir=folder / kind,
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            **options,
        )
        trainer.fit(model, ckpt_path=checkpoint and folder / kind / f"{checkpoint}.ckpt")
        (folder / f"{kind} {name} {trainer.global_rank}.json").write_text(json.dumps(model.seen))

    for kind in "shards", "sampler":
        fit(kind, "default")
        every = {"save_top_k": -1, "auto_insert_metric_name": False}
        steps = ModelCheckpoint(folder / kind, "step {step}", every_n_train_steps=1, **every)
        epochs = ModelCheckpoint(folder / kind, "epoch {step}", **every)
        fit(kind, "saving", callbacks=[steps, epochs])
        for checkpoint in "step 7", "step 10", "epoch 10":
            fit(kind, checkpoint, checkpoint, enable_checkpointing=False)


def main(folder):
    """Fork the ranks, so that the slow imports happen once."""
    import torch._dynamo  # An optimizer imports it.
    from lightning.pytorch.plugins.environments import LightningEnvironment

    os.environ["MASTER_PORT"] = str(LightningEnvironment().main_port)
    torch.multiprocessing.start_processes(train, (folder,), 2, start_method="fork")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
