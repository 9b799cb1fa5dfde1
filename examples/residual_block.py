"""A residual block learns a correction to its input, and adds it on.

python examples/prepare_data.py mnist digits/
python examples/residual_block.py digits/
"""

import argparse

import convlens as torch
import convlens.nn as nn
import convlens.nn.functional as F
from convlens import datasets, transforms
from convlens.utils.data import DataLoader


class ResidualBlock(nn.Module):
    def __init__(self, in_channels, out_channels, stride=1):
        super().__init__()
        self.conv1 = nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, bias=False)
        self.norm1 = nn.BatchNorm2d(out_channels)
        self.conv2 = nn.Conv2d(out_channels, out_channels, 3, padding=1, bias=False)
        self.norm2 = nn.BatchNorm2d(out_channels)
        # The two sides of the sum must have one shape. If they differ, a 1×1 convolution fits them.
        self.shortcut = nn.Identity()
        if stride != 1 or in_channels != out_channels:
            self.shortcut = nn.Conv2d(in_channels, out_channels, 1, stride)

    def forward(self, x):
        out = F.relu(self.norm1(self.conv1(x)))
        out = self.norm2(self.conv2(out))
        out += self.shortcut(x)
        return F.relu(out)


parser = argparse.ArgumentParser()
parser.add_argument("root", help="the folder that holds MNIST/raw")
parser.add_argument("--epochs", type=int, default=4)
args = parser.parse_args()
torch.manual_seed(0)

train_set = datasets.MNIST(args.root, train=True, transform=transforms.ToTensor())
test_set = datasets.MNIST(args.root, train=False, transform=transforms.ToTensor())
train_loader = DataLoader(train_set, batch_size=64, shuffle=True)

model = nn.Sequential(
    nn.Conv2d(1, 16, kernel_size=3, padding=1),
    nn.ReLU(),
    nn.MaxPool2d(2),  # 16 × 14 × 14
    ResidualBlock(16, 16),
    ResidualBlock(16, 32, stride=2),  # 32 × 7 × 7
    nn.Flatten(),
    nn.Linear(32 * 7 * 7, 10),
)
optimizer = torch.optim.Adam(model.parameters(), lr=0.002)

for epoch in range(1, args.epochs + 1):
    total_loss = 0.0
    for x, y in train_loader:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        total_loss += loss.item()
    print(f"epoch {epoch}: loss {total_loss / len(train_loader):.4f}")

model.eval()  # batch norm now uses the statistics that it kept while training
correct = 0
with torch.no_grad():
    for x, y in DataLoader(test_set, batch_size=256):
        correct += (model(x).argmax(dim=1) == y).sum().item()
print(f"test accuracy: {correct / len(test_set):.4f}")
