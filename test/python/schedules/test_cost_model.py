"""The script that refits the desktop's cost model."""

import json

import pytest

import fit_costs
import pumice
from matching import open_device


@pytest.fixture(scope="module")
def desktop() -> pumice.Target:
    target = json.loads(open_device("vulkan").target.to_json())
    shape = {"m": 16, "n": 16, "k": 16, "operand": "F16", "accumulator": "F32"}
    target |= {"family": "Desktop", "compute_units": 132, "matrix_shapes": [shape]}
    target["limits"] |= {"workgroup_size": 1024, "shared_memory_bytes": 49152}
    return pumice.Target.from_json(json.dumps(target | {"subgroup_size": 32}))


@pytest.mark.parametrize("seed", range(6))
def test_its_model_ranks_as_the_policy_does(desktop: pumice.Target, seed: int) -> None:
    layer, factors = fit_costs.draw_layer(seed), fit_costs.read_factors()
    _, (usual, *others) = fit_costs.find_task(layer, desktop)
    plain = [each for each in others if "fragments = [1, 1," in each and "prefetch" not in each]
    plain = [each for each in plain if "subgroups = [2, 2, 1]" in each and "lag" not in each]
    assert plain
    costs = [fit_costs.estimate(layer, each, 132, factors) for each in plain]
    assert fit_costs.estimate(layer, usual, 132, factors) <= min(costs)


def test_a_fit_finds_the_factors_behind_its_timings(desktop: pumice.Target) -> None:
    factors = {name: 1.5 * value for name, value in fit_costs.read_factors().items()}
    times = []
    for layer in map(fit_costs.draw_layer, range(6)):
        schedules = fit_costs.find_task(layer, desktop)[1][::5]
        schedules += [each.replace(">", ", splits = 2>") for each in schedules[1:9]]
        times.append(
            {each: 2 + fit_costs.estimate(layer, each, 132, factors) for each in schedules}
        )
    assert fit_costs.fit({"units": 132, "times": times}, range(6)) == pytest.approx(factors)
