"""`fit`: from a model and data to a saved run."""

import os
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from convlens import nn
from convlens.errors import RunError
from convlens.models.catalog import BUILT_IN
from convlens.runs import folder as folders
from convlens.runs.evaluation import evaluate
from convlens.runs.opening import File, canonical_name
from convlens.runs.progress import Progress, duration
from convlens.runs.recipe import checked_choices
from convlens.runs.run import Run
from convlens.runs.saving import load_run, write_run
from convlens.runs.text import command_line
from convlens.runs.training_data import data_sha256
from convlens.training import resuming, strategies
from convlens.training.checkpoint import read_checkpoint, write_checkpoint
from convlens.training.devices import CPU, checked_device
from convlens.training.distributed import worker
from convlens.training.distributed.ranks import mpi_ranks
from convlens.training.interrupts import deferred_interrupt
from convlens.training.job import Job, Request, prepare
from convlens.training.seeding import seeded
from convlens.training.trainer import DivergedError, StoppedBetweenSteps, Trainer


def fit(
    model: nn.Module | File | None = None,
    data: Any = None,
    *,
    epochs: int | None = None,
    out: File | None = None,
    lr: float | None = None,
    batch_size: int | None = None,
    optimizer: str | None = None,
    flip: bool | None = None,
    augment: bool | None = None,
    seed: int | None = None,
    weights: File | None = None,
    pretrained: bool | None = None,
    fine_tune: bool | None = None,
    resume: bool = False,
    device: Any = "cpu",
    verbose: bool = True,
    size: int | tuple[int, int] | None = None,
    encoding: str | None = None,
    skip_bad: bool = False,
    label_column: str | int | None = None,
    pixel_order: str | None = None,
) -> Run:
    """Trains a classifier, tests it, and saves it as a run. What is None is chosen for the data.

    Args:
        model: A module, which is trained in place; a built-in name; "file.py:Name"; a run's
            folder, to train its model further; or None.
        data: Anything that `convlens.data.load` takes. By default, the shipped digits.
        epochs: Passes over the training images.
        batch_size: The most images in one step.
        out: A new or empty folder. By default, a new `runs/N`.
        lr: The learning rate's peak.
        optimizer: "adamw", "adam", "sgd", "rmsprop" or "adadelta".
        flip: Mirror images at random. Never done unasked, since a mirror can change a label.
        augment: Shift images at random by a few pixels.
        seed: For the split, a new model's weights, the images' order and dropout. 0 by default.
        weights: A state dict's file to start from.
        pretrained: Start from a net that has learned ImageNet, and train only its last layer.
            By default this is done for images of 96 pixels or more.
        fine_tune: Then unfreeze the rest of that net, and train it all at a low rate.
        resume: Go on with the unfinished run in `out`, or with the newest one in `runs`.
        device: "cpu"; or, through PyTorch, "cuda", "mps" or "torch-cpu". Under `mpiexec`, every
            rank calls `fit` alike, and they train one model on their CPUs.
        verbose: Show the recipe and the progress on standard error.
        size, encoding, skip_bad, label_column, pixel_order: As for `convlens.data.load`.

    Returns:
        The saved `Run`, with its model in `eval()` mode.

    Example:
        >>> images = np.random.default_rng(0).integers(0, 50, (40, 16, 16), np.uint8)
        >>> images[:20, 7], images[20:, :, 7] = 255, 255
        >>> labels = ["row"] * 20 + ["column"] * 20
        >>> run = convlens.fit("mlp", (images, labels), epochs=10, out="bars", verbose=False)
        >>> run.classes, run.input_shape, run.test_accuracy
        (['column', 'row'], (1, 16, 16), 1.0)
    """
    choices = checked_choices(
        epochs=epochs,
        lr=lr,
        batch_size=batch_size,
        optimizer=optimizer,
        flip=flip,
        augment=augment,
        seed=seed,
        pretrained=pretrained,
        fine_tune=fine_tune,
    )
    reading = {
        "size": size,
        "encoding": encoding,
        "skip_bad": skip_bad or None,
        "label_column": label_column,
        "pixel_order": pixel_order,
    }
    # They are stored as JSON, which takes none of NumPy's numbers.
    reading = {name: np.array(x).tolist() for name, x in reading.items() if x is not None}
    spec = os.fspath(model) if isinstance(model, os.PathLike) else model
    spec = canonical_name(spec) if isinstance(spec, str) else spec
    folder = None if out is None else Path(out)
    with mpi_ranks() as ranks, Progress(verbose) as progress:
        device = checked_device(device, ranks.count)
        request = Request(spec, data, weights, choices, reading, device=device, ranks=ranks)
        if ranks.rank:
            return worker.run_worker(request)
        if resume:
            return _resume(*resuming.find_run(request, folder), progress)
        return _start(request, folder, progress)


def _start(request: Request, out: Path | None, progress: Progress) -> Run:
    if out is not None:
        folders.require_free(out)  # before the wait for the data
    if request.data is None:
        request = replace(request, data="sample")
    with seeded(request.seed):
        job = prepare(request, progress)
        progress.say(*job.describe())
        trainer = strategies.make_trainer(job, progress)
        with folders.claim(out) as folder:
            progress.say(f"Run     {folder}")
            return _train(job, trainer, folder, progress)


def _resume(request: Request, folder: Path, progress: Progress) -> Run:
    if folders.is_finished(folder):
        run = load_run(folder)
        resuming.require_same_choices(request, run.recipe, folder)
        (folder / folders.CHECKPOINT).unlink(missing_ok=True)
        progress.say(f"{folder} is already finished.")
        worker.stop_workers(request, folder)
        return run
    if not folders.is_unfinished(folder):
        if request.data is None:
            raise RunError(
                f"There is no checkpoint in {folder}.\n  Check the name, or leave out --resume."
            )
        progress.say(f"There is no checkpoint in {folder}, so training starts from the beginning.")
        return _start(request, folder, progress)

    with folders.claim(folder, to_resume=True):
        checkpoint = read_checkpoint(folder)
        request = resuming.completed(request, checkpoint["setup"], folder)
        with seeded(request.seed):
            job = prepare(request, progress)
            resuming.require_same_job(job, checkpoint["setup"], folder, progress)
            trainer = strategies.make_trainer(job, progress)
            trainer.load_state_dict(checkpoint)
            place = f"step {trainer.steps:,} of {trainer.total_steps:,}"
            progress.say(*job.describe(), f"Run     {folder}, going on after {place}")
            return _train(job, trainer, folder, progress)


def _train(job: Job, trainer: Trainer, folder: Path, progress: Progress) -> Run:
    try:
        worker.start_workers(job, trainer, folder)
        _train_with_checkpoints(job, trainer, folder, progress)
        trainer.finish()
        strategies.complete(job, trainer.batches)
        run = job.new_run(folder)
        run.data["sha256"] = data_sha256(job.data, run)
        run.history = trainer.history()
        if len(job.data.test):  # the first and only use of the test images
            run.result = evaluate(
                job.model, job.preprocessing, job.data.test, run.classes, run.output_kind
            )
        write_run(run, job.serialized, _draw_curves(trainer, run))
    except KeyboardInterrupt:
        if folders.is_unfinished(folder):
            way = _resume_command(job, folder)
            progress.say(f"Stopped. The run has a checkpoint, and this goes on with it:\n  {way}")
        raise
    except Exception as error:
        # Nothing is worth keeping, and a checkpoint would only block the next try's folder.
        if isinstance(error, DivergedError) or not trainer.steps:
            (folder / folders.CHECKPOINT).unlink(missing_ok=True)
        raise
    (folder / folders.CHECKPOINT).unlink()
    _add_report(run, job, progress)
    job.request.ranks.broadcast((run.history, run.result))
    return run


def _resume_command(job: Job, folder: Path) -> str:
    request = job.request
    if not job.setup["source"] or isinstance(request.model, nn.Module):
        device = "" if request.device == CPU else f", device={request.device!r}"
        return f"fit(model, data, out={str(folder)!r}, resume=True{device})"
    launcher = f"mpiexec -n {request.ranks.count} " if request.ranks.count > 1 else ""
    words = ["train", "--resume", str(folder)]
    words += [] if job.recipe.model in BUILT_IN else ["--model", job.recipe.model]
    words += [] if request.device == CPU else ["--device", request.device]
    return launcher + command_line(*words)


def _train_with_checkpoints(job: Job, trainer: Trainer, folder: Path, progress: Progress) -> None:
    """Trains, with a checkpoint at the start, after each epoch and on Ctrl-C."""
    epochs, per_epoch = job.recipe.epochs, trainer.batches.per_epoch
    with deferred_interrupt() as interrupt:
        if not folders.is_unfinished(folder):
            write_checkpoint(folder, job.setup, trainer.state_dict())
        started = time.monotonic()
        try:
            for _ in trainer.train(interrupt):
                epoch = (trainer.steps - 1) // per_epoch
                title = f"Epoch {epoch + 1:>{len(str(epochs))}}/{epochs}"
                progress.training(title, trainer.losses, trainer.total_steps)
                if interrupt.is_set():
                    raise StoppedBetweenSteps
                if trainer.steps % per_epoch == 0:
                    write_checkpoint(folder, job.setup, trainer.state_dict())
                    means = trainer.summarize(epoch)
                    progress.say(
                        f"{title}  loss {means['train_loss']:.3f}  training accuracy "
                        f"{means['train_accuracy']:.1%}  {duration(time.monotonic() - started)}"
                    )
                    started = time.monotonic()
        except StoppedBetweenSteps:
            write_checkpoint(folder, job.setup, trainer.state_dict())
            raise KeyboardInterrupt from None
    if interrupt.is_set():  # it came while the last checkpoint was being written
        raise KeyboardInterrupt


def _add_report(run: Run, job: Job, progress: Progress) -> None:
    """The run is saved by now, and stays so whatever goes wrong here."""
    try:
        from convlens.runs.report import add_report
        from convlens.training.command import training_command

        add_report(run, job.data.source, training_command(job))
    except Exception as error:
        cause = str(error).partition("\n")[0]
        progress.say(f"The run is saved, but has no report. {type(error).__name__}: {cause}")


def _draw_curves(trainer: Trainer, run: Run) -> bytes:
    from convlens.figures.curves import learning_curves

    epochs = trainer.recipe.epochs
    return learning_curves(trainer.losses, trainer.accuracies, epochs, run.test_accuracy)
