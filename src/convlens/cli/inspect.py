"""`convlens inspect`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from convlens.cli import options
from convlens.cli.output import as_json

MOST_IGNORED_LISTED = 20


def inspect(
    data: options.Data,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Draw a contact sheet there, such as sheet.png."),
    ] = None,
    size: options.Size = None,
    seed: Annotated[int, Option(metavar="N", help="For the split, as in train.")] = 0,
    encoding: options.Encoding = None,
    skip_bad: options.SkipBad = False,
    label_column: options.LabelColumn = None,
    pixel_order: options.PixelOrder = None,
    json: options.Json = False,
) -> str:
    """Show how DATA is read, and what in it is ignored."""
    from convlens import figures
    from convlens.data import contact_sheet, describe, load
    from convlens.data.inspection import require_apart
    from convlens.training.progress import Progress

    with Progress() as progress:
        loaded = load(
            data,
            size=options.parse_size(size),
            seed=seed,
            encoding=encoding,
            skip_bad=skip_bad,
            label_column=label_column,
            pixel_order=pixel_order,
            progress=progress.reading,
        )
        progress.say(*loaded.notices)
        if out:
            require_apart(out, loaded)
            progress.say(*figures.save(contact_sheet(loaded), out))
            progress.say(f"The contact sheet is in {out}.")
        elif not json:
            progress.say("Add --out sheet.png to see the images as a net would get them.")
    facts = describe(loaded)
    return as_json(facts) if json else _as_text(facts)


def _as_text(facts: dict[str, Any]) -> str:
    from convlens.training.text import printable, table

    rows = [["Class", "Training", "Test", "All"]]
    for name in facts["classes"]:
        counts = (facts[key][name] for key in ("train_counts", "test_counts", "counts"))
        rows.append([name, *(f"{count:,}" for count in counts)])
    channels, height, width = facts["shape"]
    low, high = facts["value_range"]
    lines = [
        f"{printable(facts['source'])}: {facts['images']:,} images in "
        f"{len(facts['classes']):,} classes",
        f"Shape: {channels} × {height} × {width} ({'grey' if channels == 1 else 'colour'}), "
        f"with values from {low} to {high}",
        f"Split: {facts['train_images']:,} for training and {facts['test_images']:,} for testing. "
        + facts["split"]["description"],
        "",
        table(rows),
    ]
    if ignored := facts["ignored"]:
        listed = [[item["name"], item["reason"]] for item in ignored[:MOST_IGNORED_LISTED]]
        lines += ["", table([["Ignored", "Why"], *listed], text_columns=2)]
        if len(ignored) > len(listed):
            lines.append(f"and {len(ignored) - len(listed):,} more, which --json lists")
    return "\n".join(lines)
