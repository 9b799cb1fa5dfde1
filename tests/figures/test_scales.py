import numpy as np

from convlens.figures import scales


def test_the_scale_is_centred_on_zero():
    below, zero, above = scales.signed_colours([-1, 0, 50]).astype(int)
    assert zero.min() == zero.max() > 240
    assert below[2] > below[0]
    assert above[0] > above[2]


def test_matplotlib_gets_the_same_scale():
    values = np.random.default_rng(0).normal(size=(9, 7))
    theirs = (
        scales.signed_colormap()(0.5 + 0.5 * values / scales.signed_limit(values))[..., :3] * 255
    )
    assert np.abs(theirs - scales.signed_colours(values)).max() < 3


def test_odd_values_do_not_spoil_the_scale():
    colours = scales.signed_colours([np.nan, np.inf, 2, -np.inf, -2]).tolist()
    assert tuple(colours[0]) == scales.NOT_A_NUMBER
    assert colours[1] == colours[2] != colours[3] == colours[4]
    assert scales.signed_limit(np.zeros(3)) == scales.signed_limit([]) == 1


def test_ink_contrasts_with_its_ground():
    inks = [scales.ink_on(colour) for colour in scales.signed_colours([-1, 0, 1])]
    assert inks == ["#ffffff", "#000000", "#ffffff"]
    assert scales.hex_colour((1, 16, 255)) == "#0110ff"
