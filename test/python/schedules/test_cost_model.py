"""The script that refits the desktop's cost models."""

import json

import pytest

import fit_costs
import pumice
from programs import ROOT

# These seeds draw a product, a convolution and attention.
SEEDS = [0, 1, 19]


def read_target(name: str) -> dict:
    return json.loads((ROOT / f"test/lit/Inputs/{name}.json").read_text())


def model_timings(target: dict, layers: int, scale: float) -> dict:
    """Timings as a device would give them if each of today's factors were `scale` times too low."""
    times = []
    for seed in range(layers):
        task = fit_costs.find_task(seed, pumice.Target.from_json(json.dumps(target)))
        chosen = fit_costs.choose_schedules(task, 30, seed)
        times.append({each: 2 + scale * fit_costs.estimate(task, each) for each in chosen})
    return {"target": target, "times": times}


@pytest.mark.parametrize("seed", SEEDS)
def test_the_policy_takes_what_the_listed_terms_favor(seed: int) -> None:
    target = pumice.Target.from_json(json.dumps(read_target("fragments")))
    task = fit_costs.find_task(seed, target)
    usual, best = task.schedules[0], fit_costs.choose_schedules(task, 2, seed)[0]
    assert fit_costs.estimate(task, usual) == pytest.approx(fit_costs.estimate(task, best))


@pytest.mark.parametrize(
    ("name", "kind"), [("desktop", "matrices"), ("fragments", "direct_matrices")]
)
def test_a_fit_explains_the_timings(name: str, kind: str) -> None:
    factors, layers = fit_costs.count_terms(model_timings(read_target(name), 4, 1.5))[kind]
    fitted = fit_costs.fit(layers)
    for timing in (timing for layer in layers for timing in layer):
        assert timing.estimate(fitted) == pytest.approx(1.5 * timing.estimate(factors), rel=0.01)
    assert fit_costs.regret(layers, fitted) < 1.01
    assert fit_costs.regret(layers, {name: -factor for name, factor in fitted.items()}) > 1.1
