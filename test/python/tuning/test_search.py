"""What the tuner tries next, and when a candidate has won. No trial runs."""

import itertools
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from graphs import Graph, normal
from matching import Variant
from pumice._tuning import search, timing
from pumice._tuning.prospects import Prospects
from pumice._tuning.records import Log
from rigged import TWO_STEPS, records_in


def list_tasks(graph: Graph) -> dict:
    return Variant("native").list_tasks(graph.model)


def test_trials_go_where_the_time_goes(tmp_path: Path) -> None:
    tasks = list_tasks(Graph("y = Softmax(a)  z = Softmax(b)", a=normal(3, 999), b=normal(3, 998)))
    slow, fast = tasks
    plan = search.Search(tasks, {slow: 40, fast: 10}, Log(tmp_path / "file"), "gpu", "gpu")
    taken = []
    for _ in range(20):
        taken.append(plan.take())
        plan.finish(taken[-1], search.Outcome(taken[-1].candidate, "lost"))
    assert Counter(trial.task.key for trial in taken) == {slow: 16, fast: 4}


def test_the_search_finds_a_valley_in_a_few_trials() -> None:
    grid = itertools.product([1, 2, 4, 8, 16, 32], repeat=4)
    times = {
        f"tiles<a = {a}, b = {b}, c = [{c}, {d}]>": 1
        + abs(np.log2([a / 16, b, c / 8, d / 4])).sum() / 8
        for a, b, c, d in grid
    }
    start = "tiles<a = 4, b = 4, c = [2, 4]>"
    prospects = Prospects(list(times), start, tried=[])
    for _ in range(10):
        for schedule in [prospects.take() for _ in range(4)]:
            prospects.times[schedule] = times[schedule] / times[start]
    assert len(prospects.times) == 41
    assert "tiles<a = 16, b = 1, c = [8, 4]>" in prospects.times


def test_a_win_over_a_former_best_is_not_enough(tmp_path: Path) -> None:
    tasks = list_tasks(Graph("y = Softmax(a)", a=normal(3, 999)))
    plan = search.Search(tasks, dict.fromkeys(tasks, 1), Log(tmp_path / "file"), "gpu", "gpu")
    first, slower, faster = plan.take(), plan.take(), plan.take()
    for trial, ratio in (first, 0.8), (slower, 0.9), (faster, 0.5):
        plan.finish(trial, search.Outcome(trial.candidate, "won", ratio=ratio))
    assert list(plan.winners.values()) == [first.candidate]
    assert [each["schedule"] for each in records_in(tmp_path / "file", "lost")] == [
        slower.candidate
    ]
    again = plan.take()
    assert (again.best, again.candidate) == (first.candidate, faster.candidate)


def test_a_candidate_that_twice_took_the_machine_down_is_left_out(tmp_path: Path) -> None:
    tasks = list_tasks(TWO_STEPS)

    def begin(is_stopped: bool) -> str:
        plan = search.Search(tasks, dict.fromkeys(tasks, 1), Log(tmp_path / "file"), "gpu", "gpu")
        trial = plan.take()
        if is_stopped:
            plan.close()
        return trial.task.key + trial.candidate

    first, *same, other = [begin(is_stopped) for is_stopped in (True, True, False, False, False)]
    assert same == [first] * 3
    assert other != first


@pytest.mark.parametrize(
    ("speed", "drift", "verdict"),
    [(0.9, 1.05, True), (0.9, 0.95, True), (1, 1.2, False), (1, 0.8, False), (0.99, 1, False)],
)
def test_throttling_decides_nothing(speed: float, drift: float, verdict: bool) -> None:
    slowdowns = (drift**call for call in range(99))
    pairs = list(timing.alternate(lambda time: time * next(slowdowns), speed, 1))
    assert timing.wins(pairs, 0.03) == verdict
