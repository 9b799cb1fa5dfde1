"""Small networks for the tests of explain, written once for convlens and PyTorch."""

import numpy as np

import convlens


def images(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def residual_net(library=convlens):
    """A user's own class: functional calls, a skip, in-place steps, dropout and a log-softmax."""
    nn, F = library.nn, library.nn.functional

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Conv2d(3, 6, 3, stride=2, padding=1)
            self.norm = nn.BatchNorm2d(6)
            self.conv = nn.Conv2d(6, 6, 3, padding=1)
            self.fc = nn.Linear(6 * 4 * 3, 5)

        def maps(self, x):
            x = F.relu(self.norm(self.stem(x)), inplace=True)
            out = self.conv(x)
            out += x
            return F.relu(out)

        def scores(self, maps):
            x = F.dropout(F.max_pool2d(maps, 2), 0.5, self.training)
            return self.fc(x.view(x.size(0), -1))

        def forward(self, x):
            return F.log_softmax(self.scores(self.maps(x)), dim=1)

    library.manual_seed(0)
    return Net()
