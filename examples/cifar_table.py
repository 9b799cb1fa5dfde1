"""Colour images from a table: reshape each row, transpose it to look at it, and train a CNN.

python examples/prepare_data.py table photos.csv --source cifar10-images.zip --size 32
python examples/cifar_table.py photos.csv --picture photos.png
"""

import argparse

import pandas as pd

import convlens as torch
import convlens.nn as nn
from convlens.utils.data import DataLoader, TensorDataset, random_split

parser = argparse.ArgumentParser()
parser.add_argument("csv", help="a label column, then 1024 red, 1024 green and 1024 blue pixels")
parser.add_argument("--epochs", type=int, default=15)
parser.add_argument("--picture", help="draw a dozen images into this file")
args = parser.parse_args()
torch.manual_seed(0)

table = pd.read_csv(args.csv)
labels = table["label"].to_numpy()
# A row holds three colour planes, so it unfolds as (channel, height, width): a network's order.
planes = table.drop(columns="label").to_numpy().reshape(-1, 3, 32, 32)

if args.picture:
    import matplotlib.pyplot as plt

    # Matplotlib wants the channel last. That takes a transpose; a reshape would mix the colours.
    pictures = planes.transpose(0, 2, 3, 1)
    figure, axes = plt.subplots(2, 6, figsize=(9, 3.5), layout="constrained")
    for place, axis in enumerate(axes.flat):
        row = place * len(table) // axes.size
        axis.imshow(pictures[row])
        axis.set(title=f"class {labels[row]}", xticks=[], yticks=[])
    figure.savefig(args.picture)

images = torch.tensor(planes.copy(), dtype=torch.float32) / 127.5 - 1
train_set, test_set = random_split(TensorDataset(images, torch.tensor(labels)), [0.8, 0.2])
train_loader = DataLoader(train_set, batch_size=64, shuffle=True)

model = nn.Sequential(
    nn.Conv2d(3, 16, kernel_size=3, padding=1),
    nn.ReLU(),
    nn.MaxPool2d(2),  # 16 × 16 × 16
    nn.Conv2d(16, 32, kernel_size=3, padding=1),
    nn.ReLU(),
    nn.MaxPool2d(2),  # 32 × 8 × 8
    nn.Flatten(),
    nn.Dropout(0.25),
    nn.Linear(32 * 8 * 8, 10),
)
loss_function = nn.CrossEntropyLoss()
optimizer = torch.optim.Adam(model.parameters(), lr=0.002)

for epoch in range(1, args.epochs + 1):
    total_loss = 0.0
    for x, y in train_loader:
        optimizer.zero_grad()
        loss = loss_function(model(x), y)
        loss.backward()
        optimizer.step()
        total_loss += loss.item()
    print(f"epoch {epoch}: loss {total_loss / len(train_loader):.4f}")

model.eval()
correct = 0
with torch.no_grad():
    for x, y in DataLoader(test_set, batch_size=256):
        correct += (model(x).argmax(dim=1) == y).sum().item()
print(f"test accuracy: {correct / len(test_set):.4f}")
