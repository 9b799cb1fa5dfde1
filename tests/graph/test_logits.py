import pytest

from convlens import nn
from convlens.autograd.tracing import trace
from convlens.graph.ir import Ref
from convlens.graph.logits import final_activation


class Classifier(nn.Module):
    def __init__(self, head):
        super().__init__()
        self.fc, self.head = nn.Linear(3, 4), head

    def forward(self, x):
        return self.head(self.fc(x))


@pytest.mark.parametrize(
    ("head", "function"),
    [
        (lambda x: x.softmax(1), "softmax"),
        (lambda x: x.log_softmax(1), "log_softmax"),
        (lambda x: x.sigmoid().unsqueeze(1), "sigmoid"),
        (lambda x: (x.softmax(1), x), "softmax"),
    ],
)
def test_the_logits_are_the_input_of_the_final_activation(head, function):
    assert final_activation(trace(Classifier(head), (2, 3))) == (function, Ref("node", 0))


@pytest.mark.parametrize(
    "head", [lambda x: x, lambda x: x.softmax(1)[:, 0], lambda x: x.sigmoid() * 2]
)
def test_any_other_output_is_the_logits(head):
    traced = trace(Classifier(head), (2, 3))
    assert final_activation(traced) == (None, traced.graph.output)
