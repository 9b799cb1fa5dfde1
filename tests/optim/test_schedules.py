import json

import numpy as np
import pytest

from convlens import nn, optim
from convlens.errors import ArgumentError, UnsupportedError
from convlens.optim import lr_scheduler

STEPS = 20
SCORES = [5, 4, 4, 4, 3.9999, 4, 4, 6, 7, 7, 7, 7, 2, 2, float("nan"), 2, 2, 2, 2, 2]
SCHEDULES = [
    ("StepLR", {"step_size": 3}),
    ("StepLR", {"step_size": 1, "gamma": 0.7}),
    ("MultiStepLR", {"milestones": [0, 7, 4, 4], "gamma": 0.5}),
    ("ExponentialLR", {"gamma": 0.9}),
    ("LambdaLR", {"lr_lambda": lambda step: 1 / (1 + step)}),
    ("LambdaLR", {"lr_lambda": [lambda step: step // 3, lambda step: 0.9**step]}),
    ("CosineAnnealingLR", {"T_max": 20}),
    ("CosineAnnealingLR", {"T_max": 6, "eta_min": 0.001}),
    ("CosineAnnealingLR", {"T_max": 1}),
    ("ReduceLROnPlateau", {"patience": 2}),
    ("ReduceLROnPlateau", {"patience": 0, "cooldown": 2, "min_lr": [0.005, 0], "factor": 0.5}),
    ("ReduceLROnPlateau", {"patience": 1, "mode": "max", "eps": 0.001}),
    ("ReduceLROnPlateau", {"patience": 1, "threshold": 1.5, "threshold_mode": "abs"}),
    ("OneCycleLR", {"max_lr": 0.3, "total_steps": STEPS}),
    ("OneCycleLR", {"max_lr": [1, 2], "epochs": 4, "steps_per_epoch": 5, "three_phase": True}),
    ("OneCycleLR", {"max_lr": 1, "total_steps": 23, "anneal_strategy": "linear", "pct_start": 0.0}),
    ("OneCycleLR", {"max_lr": 1, "total_steps": STEPS, "cycle_momentum": False, "div_factor": 4}),
]


def optimiser(kind="SGD", nn=nn, optim=optim):
    layer = nn.Linear(2, 2)
    groups = [{"params": [layer.weight]}, {"params": [layer.bias], "lr": 0.02}]
    return getattr(optim, kind)(groups, lr=0.1)


def follow(schedule, steps):
    """Each group's rate and momentum after each step."""
    seen = []
    for step in steps:
        schedule.optimizer.step()
        schedule.step(*([SCORES[step]] if hasattr(schedule, "patience") else []))
        groups = schedule.optimizer.param_groups
        assert schedule.get_last_lr() == [group["lr"] for group in groups]
        seen.append([(g["lr"], g["betas"][0] if "betas" in g else g["momentum"]) for g in groups])
    return seen


@pytest.mark.parametrize("kind", ["SGD", "Adam"])
@pytest.mark.parametrize(("name", "settings"), SCHEDULES)
def test_follows_pytorch(name, settings, kind):
    torch = pytest.importorskip("torch")
    ours = getattr(lr_scheduler, name)(optimiser(kind), **settings)
    theirs = getattr(torch.optim.lr_scheduler, name)(
        optimiser(kind, torch.nn, torch.optim), **settings
    )
    assert ours.get_last_lr() == pytest.approx(theirs.get_last_lr())
    np.testing.assert_allclose(follow(ours, range(STEPS)), follow(theirs, range(STEPS)), atol=1e-12)


@pytest.mark.parametrize(("name", "settings"), [s for s in SCHEDULES if "patience" not in s[1]])
def test_last_epoch_resumes_as_in_pytorch(name, settings):
    torch = pytest.importorskip("torch")

    def resumed(schedules, optimizer):
        follow(getattr(schedules, name)(optimizer, **settings), range(5))
        return follow(getattr(schedules, name)(optimizer, last_epoch=4, **settings), range(9))

    theirs = resumed(torch.optim.lr_scheduler, optimiser("SGD", torch.nn, torch.optim))
    np.testing.assert_allclose(resumed(lr_scheduler, optimiser()), theirs, atol=1e-12)


@pytest.mark.parametrize(("name", "settings"), SCHEDULES)
def test_state_survives_json_and_resumes(name, settings):
    first, second = (getattr(lr_scheduler, name)(optimiser("Adam"), **settings) for _ in "12")
    follow(first, range(7))
    saved = first.state_dict()
    assert json.loads(json.dumps(saved)) == saved
    second.optimizer.load_state_dict(first.optimizer.state_dict())
    second.load_state_dict(saved)
    assert follow(second, range(7, STEPS)) == follow(first, range(7, STEPS))


def test_two_schedules_multiply():
    optimizer = optimiser()
    schedules = [lr_scheduler.ExponentialLR(optimizer, 0.5), lr_scheduler.StepLR(optimizer, 2)]
    for schedule in 2 * schedules:
        schedule.step()
    assert optimizer.param_groups[0]["lr"] == pytest.approx(0.1 * 0.25 * 0.1)


@pytest.mark.parametrize("total", range(1, 12))
@pytest.mark.parametrize("rise", [0.1, 0.25, 0.5, 1.0])
def test_one_cycle_stays_in_range_in_short_runs(total, rise):
    schedule = lr_scheduler.OneCycleLR(optimiser(), 1.0, total, pct_start=rise)
    for _ in range(total):
        assert 0 < schedule.get_last_lr()[0] <= 1
        schedule.step()
    with pytest.raises(ArgumentError, match=f"made for {total}"):
        schedule.step()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: lr_scheduler.StepLR(nn.Linear(1, 1), 2), "expects an optimiser"),
        (lambda: lr_scheduler.StepLR(optimiser(), 0), "step_size=0"),
        (lambda: lr_scheduler.StepLR(optimiser(), 2, last_epoch=3), "cannot resume"),
        (lambda: lr_scheduler.StepLR(optimiser(), 2).step(0.3), "no argument"),
        (lambda: lr_scheduler.StepLR(optimiser(), 2).load_state_dict({}), "lacks step_size"),
        (lambda: lr_scheduler.ReduceLROnPlateau(optimiser()).step(), "needs a score"),
        (lambda: lr_scheduler.OneCycleLR(optimiser(), 0.1), "total_steps"),
        (lambda: lr_scheduler.OneCycleLR(optimiser(), [1, 2, 3], 9), "3 values of max_lr"),
        (lambda: lr_scheduler.OneCycleLR(optimiser("Adadelta"), 1, 9), "cycle_momentum=False"),
        (lambda: lr_scheduler.CyclicLR, "convlens lacks optim.lr_scheduler.CyclicLR"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises((ArgumentError, UnsupportedError), match=message):
        mistake()
