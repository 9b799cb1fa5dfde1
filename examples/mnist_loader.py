"""The usual pipeline: a data set, its transforms and a loader, feeding a CNN of two blocks.

python examples/mnist_loader.py data/ --download
"""

import argparse

import convlens as torch
import convlens.nn as nn
from convlens import datasets, optim, transforms
from convlens.utils.data import DataLoader

parser = argparse.ArgumentParser()
parser.add_argument("root", help="the folder that holds MNIST/raw")
parser.add_argument("--download", action="store_true", help="fetch MNIST if it is not there")
parser.add_argument("--epochs", type=int, default=3)
args = parser.parse_args()
torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

# ToTensor scales pixels to between 0 and 1. These are their mean and deviation after that.
transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize((0.1307,), (0.3081,))])
train_set = datasets.MNIST(args.root, train=True, transform=transform, download=args.download)
test_set = datasets.MNIST(args.root, train=False, transform=transform, download=args.download)
train_loader = DataLoader(train_set, batch_size=64, shuffle=True)

model = nn.Sequential(
    nn.Conv2d(1, 16, kernel_size=3, padding=1),
    nn.ReLU(),
    nn.MaxPool2d(2),  # 16 × 14 × 14
    nn.Conv2d(16, 32, kernel_size=3, padding=1),
    nn.ReLU(),
    nn.MaxPool2d(2),  # 32 × 7 × 7
    nn.Flatten(),
    nn.Linear(32 * 7 * 7, 10),
).to(device)
loss_function = nn.CrossEntropyLoss()
optimizer = optim.Adam(model.parameters())

for epoch in range(1, args.epochs + 1):
    total_loss = 0.0
    for x, y in train_loader:
        optimizer.zero_grad()
        loss = loss_function(model(x.to(device)), y.to(device))
        loss.backward()
        optimizer.step()
        total_loss += loss.item()
    print(f"epoch {epoch}: loss {total_loss / len(train_loader):.4f}")

correct = 0
with torch.no_grad():
    for x, y in DataLoader(test_set, batch_size=256):
        correct += (model(x.to(device)).argmax(dim=1).cpu() == y).sum().item()
print(f"test accuracy: {correct / len(test_set):.4f}")
