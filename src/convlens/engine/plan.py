"""A segment's kernels, forward and backward."""


class Plan:
    is_view = False

    def __init__(self, nodes, inputs):
        raise NotImplementedError("the kernels are being written")
