"""The smallest CNN lesson: tell an X from an O, even when the drawing has moved.

python examples/x_and_o.py --picture x_and_o.png

The three kernels are made by hand. Only the dense layer's votes are learned.
"""

import argparse

import numpy as np

import convlens as torch
import convlens.nn as nn
from convlens import figures
from convlens.figures.scales import ink_on, signed_colours, signed_limit

X = ["#.....#", ".#...#.", "..#.#..", "...#...", "..#.#..", ".#...#.", "#.....#"]
O = ["..###..", ".#...#.", "#.....#", "#.....#", "#.....#", ".#...#.", "..###.."]  # noqa: E741
KERNELS = {
    "falling": ["#..", ".#.", "..#"],
    "cross": ["#.#", ".#.", "#.#"],
    "rising": ["..#", ".#.", "#.."],
}
TRAINING_SHIFTS = [(0, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)]  # down, right
TEST_SHIFTS = [(0, 1), (1, 0), (0, -1), (-1, 0)]


def numbers(rows):
    """Ink is 1 and paper is -1, so a product is 1 where two pictures agree."""
    return np.array([[1 if mark == "#" else -1 for mark in row] for row in rows], np.float32)


def drawings(shifts):
    """Both letters at each shift on a 9×9 page, as (count, 1, 9, 9), and 1 for each X."""
    pages = [
        np.roll(np.pad(numbers(letter), 1, constant_values=-1), shift, axis=(0, 1))
        for letter in (X, O)
        for shift in shifts
    ]
    is_x = torch.tensor([[1.0]] * len(shifts) + [[0.0]] * len(shifts))
    return torch.from_numpy(np.stack(pages)).unsqueeze(1), is_x


def build():
    convolve = nn.Conv2d(1, 3, kernel_size=3, bias=False)  # 9×9 to 7×7
    kernels = np.stack([numbers(rows) for rows in KERNELS.values()])
    convolve.weight = nn.Parameter(torch.from_numpy(kernels).unsqueeze(1), requires_grad=False)
    vote = nn.Linear(3 * 4 * 4, 1, bias=False)  # a total above zero says X
    nn.init.zeros_(vote.weight)
    pool = nn.MaxPool2d(2, ceil_mode=True)  # 7×7 to 4×4: the last windows hang over the edge
    return nn.Sequential(convolve, nn.ReLU(), pool, nn.Flatten(), vote)


def train(model, epochs):
    """Gradient descent on the votes. Returns the error before each step."""
    pages, is_x = drawings(TRAINING_SHIFTS)
    optimizer = torch.optim.SGD(model[-1].parameters(), lr=0.01)
    errors = []
    for _ in range(epochs):
        optimizer.zero_grad()
        error = nn.functional.binary_cross_entropy_with_logits(model(pages), is_x)
        error.backward()
        optimizer.step()
        errors.append(error.item())
    return errors


def show(axes, values, limit=None, digits=None):
    """A grid in the signed colours up to `limit`, or else as ink on paper, and its numbers."""
    if limit is None:
        colours = np.where(values[..., None] > 0, (30, 30, 30), (232, 232, 232)).astype(np.uint8)
    else:
        colours = signed_colours(values, 1.9 * limit)
    axes.pcolormesh(colours, edgecolors="white", linewidth=0.8)
    axes.set(aspect="equal", xticks=[], yticks=[], ylim=(len(values), 0), frame_on=False)
    if digits is not None:
        for (row, column), value in np.ndenumerate(values):
            text = f"{value:z.{digits}f}".replace("-", "−")
            ink = ink_on(colours[row, column])
            axes.text(column + 0.5, row + 0.54, text, ha="center", va="center", color=ink, size=11)


def draw_stages(part, model, page):
    """One drawing on its way through the net, with a row for each kernel."""
    matches = model[0](page)
    kept = model[1](matches)
    pooled = model[2](kept)[0].numpy()
    votes = model[-1].weight.detach().numpy().reshape(3, 4, 4)
    stages = {
        "Kernels\n3×3": (model[0].weight[:, 0].numpy(), 0),
        "Convolution, 7×7\n9 is a full match": (matches[0].numpy(), 0),
        "ReLU\nnothing below 0": (kept[0].numpy(), 0),
        "Max pooling\n4×4": (pooled, 0),
        "Learned votes\n+ for X, − for O": (votes, 2),
        "Pooled × votes\n": (pooled * votes, 2),
    }
    grid = part.add_gridspec(
        3, 7, width_ratios=[1.3, 0.55, 1, 1, 1, 1, 1], wspace=0.06, hspace=0.05
    )
    drawing = part.add_subplot(grid[:, 0])
    show(drawing, page[0, 0].numpy(), digits=0)
    drawing.set_title("A shifted X, 9×9\nnot seen in training", size=14)
    for column, (title, (maps, digits)) in enumerate(stages.items(), start=1):
        for row, name in enumerate(KERNELS):
            axes = part.add_subplot(grid[row, column])
            show(axes, maps[row], signed_limit(maps), digits)
            if column == 1:
                axes.set_xlabel(name, size=13)
            if row == 0:
                axes.set_title(title, size=14)
    axes.set_xlabel(f"total {verdict(model(page).item())}", size=15, weight="bold")


def draw_results(part, model, errors):
    curve, tests = part.subfigures(1, 2, width_ratios=[1, 2.4], wspace=0.03)
    axes = curve.subplots()
    axes.plot(errors, linewidth=2.5)
    axes.set_title("The error falls as the votes are learned", size=14)
    axes.set_xlabel("steps of gradient descent", size=12)
    axes.set_ylabel("cross-entropy", size=12)
    axes.set_ylim(bottom=0)
    pages, _ = drawings(TEST_SHIFTS)
    tests.suptitle("Shifts that were not seen in training, with their totals", size=14)
    for axes, page, total in zip(tests.subplots(1, len(pages)), pages, model(pages), strict=True):
        show(axes, page[0].numpy())
        axes.set_xlabel(verdict(total.item()), size=14)


def verdict(total):
    return f"+{total:.2f}: X" if total > 0 else f"−{abs(total):.2f}: O"


def draw(model, errors):
    with figures.styled(), torch.no_grad():
        figure = figures.new_figure(17, 10)
        figure.get_layout_engine().set(rect=(0.01, 0.01, 0.98, 0.98))
        stages, results = figure.subfigures(2, 1, height_ratios=[3.3, 1], hspace=0.02)
        draw_stages(stages, model, drawings(TEST_SHIFTS)[0][:1])
        draw_results(results, model, errors)
    return figure


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--picture", default="x_and_o.png")
    args = parser.parse_args()

    model = build()
    errors = train(model, args.epochs)
    for step in range(0, len(errors), 10):
        print(f"step {step}: error {errors[step]:.4f}")
    pages, is_x = drawings(TEST_SHIFTS)
    is_right = (model(pages) > 0).float() == is_x
    figures.save(draw(model, errors), args.picture)
    print(f"The picture is in {args.picture}.")
    print(f"test accuracy: {is_right.float().mean().item():.4f}")


if __name__ == "__main__":
    main()
