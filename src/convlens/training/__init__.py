"""Training with good defaults, and the runs that it makes."""

from convlens.training.evaluation import Evaluation
from convlens.training.fitting import fit
from convlens.training.predictions import Prediction
from convlens.training.recipe import Recipe
from convlens.training.run import Run
from convlens.training.saving import load_run, save_run

__all__ = ["Evaluation", "Prediction", "Recipe", "Run", "fit", "load_run", "save_run"]
