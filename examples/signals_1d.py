"""Convolution along one axis: tell noisy sine, square and sawtooth waves apart.

python examples/signals_1d.py
"""

import argparse

import numpy as np

import convlens as torch
import convlens.nn as nn
from convlens.utils.data import DataLoader, TensorDataset


def make_signals(count, random, length=128):
    """Waves of random pitch and phase, shaped (count, 1 channel, length), and their kinds."""
    turns = random.uniform(2, 6, (count, 1)) * np.linspace(0, 1, length) + random.random((count, 1))
    sine = np.sin(2 * np.pi * turns)
    kinds = random.integers(3, size=count)
    waves = np.choose(kinds[:, None], [sine, np.sign(sine), 2 * (turns % 1) - 1])
    waves += random.normal(0, 0.3, waves.shape)
    return torch.from_numpy(waves).float().unsqueeze(1), torch.from_numpy(kinds)


parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=20)
args = parser.parse_args()
torch.manual_seed(0)

random = np.random.default_rng(0)
loader = DataLoader(TensorDataset(*make_signals(6000, random)), batch_size=64, shuffle=True)
test_x, test_y = make_signals(1000, random)

model = nn.Sequential(
    nn.Conv1d(1, 16, kernel_size=7, padding=3),
    nn.ReLU(),
    nn.MaxPool1d(2),  # 16 × 64
    nn.Conv1d(16, 32, kernel_size=5, padding=2),
    nn.ReLU(),
    nn.AdaptiveAvgPool1d(1),  # how much of each pattern there is, wherever it lies
    nn.Flatten(),
    nn.Linear(32, 3),
)
loss_function = nn.CrossEntropyLoss()
optimizer = torch.optim.Adam(model.parameters(), lr=0.005)

for epoch in range(1, args.epochs + 1):
    total_loss = 0.0
    for x, y in loader:
        optimizer.zero_grad()
        loss = loss_function(model(x), y)
        loss.backward()
        optimizer.step()
        total_loss += loss.item()
    print(f"epoch {epoch}: loss {total_loss / len(loader):.4f}")

with torch.no_grad():
    is_right = model(test_x).argmax(dim=1) == test_y
print(f"test accuracy: {is_right.float().mean().item():.4f}")
