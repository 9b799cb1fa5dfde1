"""A first CNN: one block of convolution, ReLU and pooling, on digits from a CSV.

python examples/prepare_data.py table digits.csv
python examples/mnist_csv.py digits.csv
"""

import argparse

import pandas as pd
from sklearn.model_selection import train_test_split

import convlens as torch
import convlens.nn as nn
from convlens.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("csv", help="a label column and 784 pixel columns")
parser.add_argument("--epochs", type=int, default=20)
args = parser.parse_args()
torch.manual_seed(0)

# Each row becomes an image of one channel, with pixels from 0 to 1.
table = pd.read_csv(args.csv)
labels = table["label"].to_numpy()
images = table.drop(columns="label").to_numpy().reshape(-1, 1, 28, 28) / 255
train_x, test_x, train_y, test_y = train_test_split(images, labels, test_size=0.2, random_state=0)

train_set = TensorDataset(torch.tensor(train_x).float(), torch.tensor(train_y).long())
loader = DataLoader(train_set, batch_size=64, shuffle=True)

model = nn.Sequential(
    nn.Conv2d(1, 8, kernel_size=3, padding=1),  # 8 × 28 × 28
    nn.ReLU(),
    nn.MaxPool2d(2),  # 8 × 14 × 14
    nn.Flatten(),
    nn.Linear(8 * 14 * 14, 10),
)
loss_function = nn.CrossEntropyLoss()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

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
    guesses = model(torch.tensor(test_x).float()).argmax(dim=1)
print(f"test accuracy: {(guesses.numpy() == test_y).mean():.4f}")
