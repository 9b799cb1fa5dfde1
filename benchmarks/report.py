"""Prints the machine and the tables as Markdown."""

import math
import os
import platform
import re
from importlib import metadata
from pathlib import Path
from typing import Any

from harness import Table
from worker import cores

PACKAGES = (
    *("convlens", "numpy", "numba", "torch", "torchvision", "onnxruntime", "openvino"),
    *("opencv-python-headless", "pandas", "pillow"),
)


def machine() -> dict[str, str]:
    details = Path("/proc/cpuinfo")
    text = details.read_text() if details.exists() else ""
    name = re.search(r"model name\s*: (.*)", text)
    units = [unit for unit in ("avx512f", "avx2", "asimd") if f" {unit}" in text]
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    return {
        "Processor": ", ".join([name[1] if name else platform.machine(), *units[:1]]),
        "Cores": str(cores()),
        "Load at the start": f"{os.getloadavg()[0]:.2f}",
        "System": f"{platform.system()}, Python {platform.python_version()}",
        "Versions": ", ".join(f"{key} {installed[key]}" for key in PACKAGES if key in installed),
    }


def show(table: Table) -> dict[str, Any]:
    """Prints each row as it is measured, and returns the table for JSON."""
    print(f"\n### {table.title}\n", flush=True)
    rows = []
    for row in table.rows:
        if not rows:
            print(_line(row))
            print(_line("---" if isinstance(value, str) else "--:" for value in row.values()))
        print(_line(map(_cell, row.values())), flush=True)
        rows.append({key: None if _is_missing(value) else value for key, value in row.items()})
    if table.note:
        print(f"\n{table.note}", flush=True)
    return {"title": table.title, "rows": rows, "note": table.note}


def _line(cells: Any) -> str:
    return "| " + " | ".join(cells) + " |"


def _is_missing(value: Any) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _cell(value: Any) -> str:
    if _is_missing(value):
        return "failed"
    if not isinstance(value, float):
        return str(value)
    if abs(value) < 1:
        return f"{value:.3g}"
    return f"{value:,.0f}" if abs(value) > 100 else f"{value:.2f}"
