"""A run's calibration as a layer after its model, so that an exported file carries it."""

import numpy as np

from convlens import nn
from convlens.autograd import Tensor, wrap
from convlens.autograd.tracing import trace
from convlens.graph.logits import final_activation
from convlens.graph.probabilities import SMALLEST_PROBABILITY, are_probabilities
from convlens.runs.evaluation import evaluating, scores
from convlens.runs.run import Run


class Calibrated(nn.Module):
    """Returns what the model does: logits, probabilities or their logarithms, but calibrated."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        assert run.calibration is not None
        self.model = run.model
        self.temperatures = wrap(np.array(run.calibration.temperatures, np.float32))
        channels, height, width = run.input_shape
        with evaluating(run.model):
            blank = np.zeros((1, height, width, channels), np.uint8)
            outputs = scores(run.model, run.preprocessing, blank)
        self.is_softmax = are_probabilities(outputs, run.output_kind)
        ending = final_activation(trace(run.model, (2, *run.input_shape))).function
        self.is_log_softmax = ending == "log_softmax"
        self.training = run.model.training

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.model(x)
        if self.is_softmax:
            logits = logits.clamp(min=SMALLEST_PROBABILITY).log()
        temperature = self.temperatures
        if len(temperature) > 1:
            temperature = (logits.softmax(1) * temperature).sum(1, keepdim=True)
        logits = logits / temperature
        if self.is_softmax:
            return logits.softmax(1)
        return logits.log_softmax(1) if self.is_log_softmax else logits
