"""What the summary says of one operation: its name, its cost, and the formula of its shape."""

from convlens.graph.operation import Operation, Shape


def type_name(operation: Operation, output: Shape) -> str:
    """What the operation would be called as a module."""
    return operation.display_name(output)
