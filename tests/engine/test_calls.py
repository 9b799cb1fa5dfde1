"""A kernel's arguments are its own named tuple: nothing is left out, or null, by accident."""

import numpy as np
import pytest

import convlens
from convlens.engine.schedule.program import Buffer, Call, Program, parallel_stage
from convlens.kernels.kernel import address, floats
from convlens.kernels.layers import activations, pointwise
from convlens.kernels.layers.pointwise import Multiply, Pointwise


def run_directly(kernel, arguments):
    kernel.run(arguments, 1)


def run_as_program(kernel, arguments):
    Program(parallel_stage([Call(kernel, arguments, 1, 1)])).run([0])


ways_to_run = pytest.mark.parametrize("run", [run_directly, run_as_program])


def relu_of(x, y, scale=None):
    return Pointwise(4, activations.relu, 0.0, 4, scale, None, None, None, x, y)


def test_a_field_that_is_left_out_is_an_error():
    x = floats(np.ones(4))
    with pytest.raises(TypeError, match="channel_stride"):
        Multiply(lanes=4, x=x, factors=x, y=x, repeats=1)


@ways_to_run
def test_an_optional_pointer_may_be_none(run):
    x, y = floats([-1, 2, -3, 4]), floats(np.full(4, np.nan))
    run(pointwise.activate, relu_of(x, y))
    assert y.tolist() == [0, 2, 0, 4]
    run(pointwise.activate, relu_of(x, y, scale=floats([-1] * 4)))
    assert y.tolist() == [1, 0, 3, 0]


@ways_to_run
@pytest.mark.parametrize("field", ["x", "y", "channel_stride", "parameter"])
def test_any_other_field_refuses_none(run, field):
    arguments = relu_of(floats(np.ones(4)), floats(np.ones(4)))._replace(**{field: None})
    with pytest.raises(TypeError, match=f"Pointwise.{field} must not be None"):
        run(pointwise.activate, arguments)


@ways_to_run
def test_another_kernels_tuple_is_refused(run):
    with pytest.raises(TypeError, match="multiply takes Multiply, not Pointwise"):
        run(pointwise.multiply, relu_of(floats(np.ones(4)), floats(np.ones(4))))


def test_buffers_and_places_become_addresses_at_run_time():
    values, buffer = floats([-1, 2, -3, 4, 9, 9, 9, 9]), Buffer(8)
    call = Call(pointwise.activate, relu_of(buffer, buffer + 4), 1, 1)
    Program(parallel_stage([call])).run([address(values)])
    assert values[4:].tolist() == [0, 2, 0, 4]


def silu(x, _):
    return x * x


def test_the_engine_knows_an_activation_only_by_its_registration(monkeypatch, fresh_plans):
    monkeypatch.delitem(activations.ACTIVATIONS, "silu")

    @activations.backward_of(activations.helper(silu), saves="output", cycles=3)
    def _(y, grad, _):
        return grad * y

    x = convlens.tensor([[2.0, -3.0] * 8], requires_grad=True)
    convlens.nn.SiLU()(x).sum().backward()
    assert x.grad.tolist() == [[4, 9] * 8]
