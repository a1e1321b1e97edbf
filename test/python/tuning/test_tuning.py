"""`pumice.tune` and `pumice tune`. The clock is rigged, so no test depends on a real speed."""

import json
import os
import pty
import signal
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

import pumice
import rigged
from graphs import parse
from matching import Variant, assert_match, open_device, schedules_of
from programs import PUMICE, run
from pumice._tuning import job, trials
from rigged import TWO_STEPS, WINNER, records_in
from servers import PATIENCE, Server, wait_until

# The tests end when the candidates do.
AMPLE = 1000
VERDICTS = ("won", "lost", "wrong", "failed", "crashed")

ENDLESS = parse("""
    main(float[1] x) => (float[1] y) {
      yes = Constant<value=bool {1}>()
      y = Loop("", yes, x) <body = turn(int64 i, bool go, float[1] a) => (bool on, float[1] b) {
        on = Identity(go)
        b = Neg(a)
      }>
    }""")

# The command, whose trial number argv[1] never returns.
STALLING = """
import itertools, signal, sys, pytest, rigged
from pumice import _cli
from pumice._tuning import trials

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
rigged.rig(pytest.MonkeyPatch())
stall, numbers, compete = int(sys.argv.pop(1)), itertools.count(1), trials.Runner._compete

def stalling(runner, trial, standard, rival):
    if next(numbers) == stall:
        print("stalled", flush=True)
        rival._handle.benchmark({}, trials._native.Sampling(1000, 0, 0))
    return compete(runner, trial, standard, rival)

trials.Runner._compete = stalling
_cli.main()
"""


@pytest.fixture
def file(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """The tuning file of model.onnx, in the working folder."""
    rigged.rig(monkeypatch)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    onnx.save(TWO_STEPS.model, "model.onnx")
    return tmp_path / "model.tuning"


def tune(file: Path, device="vulkan", **options):
    (summary,) = pumice.tune(
        "model.onnx", device, tuning=file, budget_s=AMPLE, **options
    )._summaries
    return summary


def count_winners(file: Path) -> int:
    module = pumice.compile("model.onnx", "native", tuning=file)
    assert_match(open_device("vulkan").load(module).run(TWO_STEPS.feeds), TWO_STEPS.expected)
    return sum(WINNER in schedule for schedule in schedules_of(module))


def count_verdicts(file: Path) -> Counter:
    return Counter((each["dispatch"], each["schedule"]) for each in records_in(file, *VERDICTS))


@contextmanager
def stalled_at(trial: int, *arguments: str, **options) -> Iterator[subprocess.Popen[str]]:
    """The command is killed at the end of the block."""
    command = [sys.executable, "-c", STALLING, str(trial), "tune", "model.onnx", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            assert process.stdout.readline() == "stalled\n"
            yield process
        finally:
            process.kill()


def kill_connections(server: Server) -> None:
    for child in server.list_children():
        with suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)


def sabotage(monkeypatch: pytest.MonkeyPatch, act) -> list[str]:
    """`act` takes the place of the first loaded winner, whose schedule is noted at each load."""
    load, victims, loads = trials.Runner._load, [], []

    def sabotaged(runner, trial, schedule):
        model = load(runner, trial, schedule)
        if WINNER in schedule and victims in ([], [(trial.task.key, schedule)]):
            victims[:] = [(trial.task.key, schedule)]
            loads.append(schedule)
            return act(model)
        return model

    monkeypatch.setattr(trials.Runner, "_load", sabotaged)
    return loads


def test_winners_are_found_and_used(file: Path, capsys: pytest.CaptureFixture[str]) -> None:
    summary = tune(file, open_device("vulkan"))
    assert (summary.dispatches, summary.improved, summary.untried) == (2, 2, 0)
    assert (summary.trials, summary.wrong, summary.crashed) == (count_verdicts(file).total(), 0, 0)
    assert summary.default_ms == 2 * summary.tuned_ms
    assert count_winners(file) == 2
    assert f"used 2 records of {summary.device_name!r} for 2 distinct" in capsys.readouterr().err
    assert tune(file) == replace(summary, trials=0)


def test_a_search_resumes_from_a_file_of_format_1(file: Path) -> None:
    summary = tune(file)
    tasks = Variant("native").list_tasks("model.onnx")
    records = records_in(file, *VERDICTS)
    for each in records:
        task = tasks[each["dispatch"]]
        assert (each["format"], each.pop("problem")) == (2, task.problem)
        each |= {"format": 1, "dispatch": task.format1_key}
    records.remove(untried := next(each for each in records if each["result"] == "lost"))
    file.write_text(old := "".join(json.dumps(each) + "\n" for each in records))

    assert tune(file) == replace(summary, trials=1)
    assert file.read_text().startswith(old)
    last = records_in(file, *VERDICTS)[-1]
    assert (last["format"], last["schedule"]) == (2, untried["schedule"])
    assert count_winners(file) == 2


def test_a_run_through_rpc_is_killed_and_resumed(file: Path, server: Server) -> None:
    with stalled_at(7, "--device", server.address) as process:
        process.kill()
    before = count_verdicts(file)
    assert before.total() == 6
    unfinished = records_in(file, "started")[-1]
    with file.open("a") as text:
        text.write('{"format": 2, "prob')

    with pytest.warns(UserWarning, match="line 14: skipped a cut record"):
        summary = tune(file, server.open())
    after = count_verdicts(file)
    assert set(after.values()) == {1}
    assert (summary.trials, summary.untried) == (after.total() - 6, 0)
    assert (unfinished["dispatch"], unfinished["schedule"]) in after - before

    compiled = run(*PUMICE, "compile", "model.onnx", "--target", "native", "--tuning", file)
    assert "used 2 records" in compiled.stderr
    assert all(WINNER in schedule for schedule in schedules_of(pumice.load("model.pumice")))
    assert server.token not in file.read_text()


def test_a_terminal_shows_progress_and_ctrl_c_loses_nothing(
    file: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    shown = bytearray()

    def watch():
        with suppress(OSError):  # That is how a terminal's output ends.
            while True:
                shown.extend(os.read(screen, 4096))

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    with stalled_at(3, stderr=terminal, start_new_session=True) as process:
        os.close(terminal)
        wait_until(lambda: b"2 trials" in shown)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(PATIENCE) == 130
    watcher.join(PATIENCE)
    os.close(screen)
    assert b"run it again to go on from model.tuning" in shown
    assert b"Traceback" not in shown
    assert [each["result"] for each in records_in(file, "crashed", "stopped")] == ["stopped"]
    assert count_verdicts(file).total() == 2


def test_a_crash_costs_one_candidate(file: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    def crash(model):
        kill_connections(server)
        return model

    loads = sabotage(monkeypatch, crash)
    with Server() as server:
        summary = tune(file, server.address)
        assert (summary.crashed, summary.untried) == (1, 0)
        tune(file, server.address)
    assert [each["schedule"] for each in records_in(file, "crashed")] == loads
    assert count_winners(file) == 2


def test_a_local_device_hangs(file: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    load, hung = trials.Runner._load, []

    def hang_once(runner, trial, schedule):
        if WINNER in schedule and not hung:
            hung.append(schedule)
            runner._device.load(pumice.compile(ENDLESS)).run({"x": np.ones(1, np.float32)})
        return load(runner, trial, schedule)

    monkeypatch.setattr(trials.Runner, "_load", hang_once)
    tune(file, _timeout_s=3)
    (crash,) = records_in(file, "crashed")
    assert [crash["schedule"]] == hung
    assert "not returned in 3 s" in crash["reason"]
    assert count_winners(file) == 2


def test_a_wrong_result_never_wins(file: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    def spoil(model):
        outputs = model.run({})
        next(iter(outputs.values()))[-1] *= 1.01
        model.run = lambda _: outputs
        return model

    loads = sabotage(monkeypatch, spoil)
    assert tune(file).wrong == 1
    (wrong,) = records_in(file, "wrong")
    assert [wrong["schedule"]] == loads
    assert wrong["reason"].startswith("1 of ")
    assert count_verdicts(file)[wrong["dispatch"], wrong["schedule"]] == 1


def test_a_winner_that_loses_in_the_model_is_withdrawn(
    file: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    def profile(model, feeds=None, **sampling):
        result = rigged.profile(model, feeds)
        for number, row in enumerate(result.rows):
            if model._module.inputs and "neg" in row.kernel and WINNER in row.schedule:
                result.rows[number] = replace(row, device_us=100)
        return result

    monkeypatch.setattr(pumice.Model, "profile", profile)
    assert (tune(file).improved, count_winners(file)) == (1, 1)


def test_a_runner_up_that_is_faster_in_the_model_wins(
    file: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    def profile(model, feeds=None, **sampling):
        """Alone, every schedule takes as long."""
        result = rigged.profile(model, feeds)
        if model._module.inputs:
            return result
        return replace(result, rows=[replace(row, device_us=1) for row in result.rows])

    monkeypatch.setattr(pumice.Model, "profile", profile)
    summary = tune(file)
    assert {each["reason"] for each in records_in(file, "won")} == {"faster in the model"}
    assert summary.tuned_ms < summary.default_ms


def test_candidates_compile_together_and_are_timed_alone(
    file: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    together, timing_one = threading.Barrier(3, timeout=PATIENCE), threading.Lock()
    load, runners = trials.Runner._load, set()

    def load_together(runner, trial, schedule):
        if schedule == trial.candidate and runner not in runners:
            runners.add(runner)
            together.wait()
        return load(runner, trial, schedule)

    def profile(model, feeds=None, **sampling):
        assert timing_one.acquire(blocking=False)
        result = rigged.profile(model, feeds)
        timing_one.release()
        return result

    monkeypatch.setattr(trials.Runner, "_load", load_together)
    monkeypatch.setattr(pumice.Model, "profile", profile)
    summary = tune(file, _jobs=3)
    assert set(count_verdicts(file).values()) == {1}
    assert (len(runners), summary.untried, count_winners(file)) == (3, 0, 2)


def test_a_reset_that_ends_every_connection_costs_one_candidate(
    file: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    together, run_trial = threading.Barrier(3, timeout=PATIENCE), trials.Runner.run
    runners = []

    def run_after_reset(runner, trial):
        if len(runners) < 3 and runner not in runners:
            runners.append(runner)
            if together.wait() == 0:
                kill_connections(server)
            together.wait()
        return run_trial(runner, trial)

    monkeypatch.setattr(trials.Runner, "run", run_after_reset)
    with Server() as server:
        summary = tune(file, server.address, _jobs=3)
    assert (summary.crashed, summary.untried, count_winners(file)) == (1, 0, 2)


@pytest.mark.parametrize("fault", ["slower", "crashes"])
def test_nothing_is_kept_if_the_model_loses(
    fault: str, file: Path, monkeypatch: pytest.MonkeyPatch, recwarn: pytest.WarningsRecorder
) -> None:
    def benchmark(model, feeds=None, **sampling):
        is_tuned = WINNER in "".join(schedules_of(model._module))
        if is_tuned and fault == "crashes":
            raise pumice.DeviceLostError("the device is lost")
        return replace(rigged.benchmark(model, feeds), device_ms=1 + is_tuned)

    monkeypatch.setattr(pumice.Model, "benchmark", benchmark)
    summary = tune(file)
    assert (summary.improved, summary.tuned_ms, count_winners(file)) == (0, 1, 0)
    assert len(recwarn) == (fault == "crashes")


def test_two_devices_share_the_work_and_one_may_go(
    file: Path, server: Server, monkeypatch: pytest.MonkeyPatch
) -> None:
    together, run_trial = threading.Barrier(2, timeout=PATIENCE), trials.Runner.run
    runners = []

    def run_together(runner, trial):
        if runner not in runners:
            runners.append(runner)
            together.wait()
            if other.place in runner._device._address:
                other.process.kill()
                wait_until(lambda: is_lost(runner._device))
        return run_trial(runner, trial)

    def is_lost(device):
        with suppress(pumice.DeviceLostError):
            return not device.empty([1], "float32")
        return True

    monkeypatch.setattr(trials.Runner, "run", run_together)
    monkeypatch.setattr(job, "_PAUSES_S", ())
    with Server() as other, pytest.warns(UserWarning, match="went on without one"):
        summary = tune(file, [other.address, server.address])
    assert set(count_verdicts(file).values()) == {1}
    assert (len(runners), summary.untried, count_winners(file)) == (2, 0, 2)


def test_two_kinds_of_device_are_tuned_side_by_side(file: Path, server: Server) -> None:
    # The width is part of lavapipe's name, but not of its cache's keys. On a GPU it does nothing.
    with Server(LP_NATIVE_VECTOR_WIDTH="128", MESA_SHADER_CACHE_DISABLE="true") as other:
        devices = [server.open(), other.open()]
        report = pumice.tune("model.onnx", devices, tuning=file, budget_s=AMPLE)
        # Unlike any other use, tuning leaves nothing in a server's cache.
        assert not other.cache.exists()
        devices[1].load(pumice.compile("model.onnx"))
        assert {each.name for each in other.cache.iterdir()} == {"modules", "pipelines"}
    assert {each.device_name for each in report._summaries} == {each.name for each in devices}
    verdicts = Counter(each["device"] for each in records_in(file, "won", "lost"))
    assert verdicts == {each.device_name: each.trials for each in report._summaries}
    assert not any(each.untried for each in report._summaries)
    assert count_winners(file) == 2


def test_open_dimensions_are_tuned_at_typical_sizes(
    file: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    seen = set()

    def profile(model, feeds=None, **sampling):
        result = rigged.profile(model, feeds)
        seen.update(row.outputs[0].shape for row in result.rows if "neg" in row.kernel)
        return result

    monkeypatch.setattr(pumice.Model, "profile", profile)
    model = parse("main(float[n] x) => (float[n] y) { y = Neg(x) }")
    pumice.tune(model, tuning=file, budget_s=AMPLE, shapes={"n": pumice.Dim("n", max=400)})
    assert seen == {(100,)}
    module = pumice.compile(model, "native", tuning=file, shapes={"n": pumice.Dim("s", max=400)})
    assert WINNER in schedules_of(module)[0]


def test_a_spent_budget_starts_no_trial(file: Path) -> None:
    finished = run(*PUMICE, "tune", "model.onnx", "--budget", "0.001")
    assert "0 of 2 distinct dispatches have a faster schedule; 0 trials ran" in finished.stdout
    assert (finished.stderr, file.read_text()) == ("", "")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": []}, "list of devices is empty"),
        ({"device": ["vulkan", "vulkan"]}, "listed twice"),
        ({"device": 0}, "type int"),
        ({"device": "llvm"}, "no schedules to tune"),
        ({"device": "vulkan:99"}, "99"),
        ({"budget_s": 0}, "the budget is 0"),
        ({"budget_s": "1"}, "the budget is '1'"),
        ({"tuning": "missing/file"}, "cannot write 'missing/file'"),
        ({"tuning": "model.onnx"}, "line 1 of the tuning file 'model.onnx'"),
        ({"precision": "fp8"}, "unknown precision"),
    ],
)
def test_bad_input(options: dict, message: str, file: Path) -> None:
    with pytest.raises(pumice.Error, match=message):
        pumice.tune("model.onnx", **{"tuning": file} | options)
    assert onnx.load("model.onnx") == TWO_STEPS.model
