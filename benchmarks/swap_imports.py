"""Turn a script for convlens into the same script for PyTorch, by changing only its imports."""

import ast
import re

OURS = re.compile(r"^convlens\b")
TORCHVISIONS = re.compile(r"convlens\.(datasets|transforms|models|utils\.(make_grid|save_image))\b")


def swap_imports(source: str) -> str:
    """Each import of convlens becomes one of torch or torchvision. Lines keep their numbers."""
    lines = source.splitlines(keepends=True)
    for node in ast.walk(ast.parse(source)):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        is_from = isinstance(node, ast.ImportFrom)
        paths = [f"{node.module}.{alias.name}" if is_from else alias.name for alias in node.names]
        if any(map(OURS.match, paths)):
            statements = [
                _import(path, alias.asname, is_from)
                for path, alias in zip(paths, node.names, strict=True)
            ]
            start, end = node.lineno - 1, node.end_lineno
            swapped = lines[start][: node.col_offset] + "; ".join(statements) + "\n"
            lines[start:end] = [swapped] + ["\n"] * (end - start - 1)
    return "".join(lines)


def _import(path: str, nickname: str | None, is_from: bool) -> str:
    is_vision = TORCHVISIONS.match(path) or nickname == "torchvision"
    path = OURS.sub("torchvision" if is_vision else "torch", path)
    module, _, name = path.rpartition(".")
    statement = f"from {module} import {name}" if is_from else f"import {path}"
    return statement if nickname in (None, path) else f"{statement} as {nickname}"
