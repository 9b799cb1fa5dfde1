"""Fills the report's template, and writes it."""

from pathlib import Path

import jinja2
from markupsafe import Markup

from convlens import files
from convlens.data.reading import counted
from convlens.explain import summary
from convlens.figures.inline import address
from convlens.runs import folder as folders
from convlens.runs.evaluation import Evaluation
from convlens.runs.report.pictures import first_kernels, heat_method, mistake_cards
from convlens.runs.report.scores import Scores
from convlens.runs.run import Run
from convlens.runs.text import printable
from convlens.version import __version__


def add_report(run: Run, source: str, command: str) -> None:
    """Puts the report into the folder of a run that has just been trained."""
    assert run.path is not None
    name = str(folders.destination(run.path))
    page = render(run, name, source, run.result, command)
    folders.write_whole(run.path, {folders.REPORT: page})


def write_report(
    path: Path, run: Run, name: str, source: str, result: Evaluation, command: str
) -> None:
    """The report of a model called `name`, as tested on `source`."""
    files.write(path, render(run, name, source, result, command))


def render(run: Run, name: str, source: str, result: Evaluation | None, command: str) -> bytes:
    curves = run.path / folders.CURVES if run.path else None
    layers = summary(run.model, run.input_shape)
    method = heat_method(layers.macs)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"counted": counted, "share": _share, "printable": printable}
    template = environment.from_string(_resource("page.html"))
    page = template.render(
        style=Markup(_resource("page.css")),
        version=__version__,
        name=name,
        source=source,
        # People pass a report on, so it leaves out the folders above their data.
        trained_on=Path(run.data.get("source") or "").name,
        command=command,
        run=run,
        result=result,
        scores=Scores(result) if result else None,
        cards=mistake_cards(run, result.mistakes, method) if result else [],
        method=method,
        curves=address(curves.read_bytes(), "png") if curves and curves.is_file() else None,
        kernels=first_kernels(run.model, run.input_shape[0]),
        layers=layers,
    )
    return page.encode(errors="backslashreplace")  # a file's name need not be valid Unicode


def _resource(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


def _share(value: float | None, digits: int = 1) -> str:
    return "–" if value is None else f"{value:.{digits}%}"
