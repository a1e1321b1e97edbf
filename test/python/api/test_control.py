"""What an app controls: submissions, loads, bindings and memory."""

import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pumice
from graphs import Graph, normal, parse, weight
from matching import assert_match, open_device
from programs import run_python

# It adds n to its state, one at a time.
COUNTER = """main(int64 n, float[1] before) => (float[1] y, float[1] after) {
    after = Loop(n, "", before) <body = f(int64 i, bool go, float[1] a) => (bool on, float[1] b) {
        on = Identity(go)
        one = Constant<value=float {1}>()
        b = Add(a, one)
    }>
    y = Relu(after)
}"""
FOREVER = {"n": np.array(2**30)}


@pytest.fixture(scope="module")
def counter() -> pumice.Module:
    return pumice.compile(parse(COUNTER), state={"before": "after"})


def count(model: pumice.Model, n: int) -> float:
    return model.submit({"n": np.array(n)}).wait(timeout=60)["y"][0]


def test_a_long_run_is_polled_and_cancelled(device: pumice.Device, counter: pumice.Module) -> None:
    model = device.load(counter)
    assert count(model, 2) == 2
    submission = model.submit(FOREVER)
    assert not submission.done()
    with pytest.raises(TimeoutError, match=r"not over after 0\.01 s"):
        submission.wait(timeout=0.01)
    for timeout in -1, float("nan"), "1":
        with pytest.raises(pumice.BadInputError, match="cannot wait for"):
            submission.wait(timeout=timeout)
    submission.cancel()
    with pytest.raises(pumice.CancelledError):
        submission.wait()
    assert submission.done()
    assert count(model, 3) == 5

    model.submit(FOREVER).cancel()
    later = model.submit({"n": np.array(1)})
    submission.cancel()
    assert later.wait()["y"] == 6


def test_another_thread_cancels_a_wait(device: pumice.Device, counter: pumice.Module) -> None:
    submission = device.load(counter).submit(FOREVER)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(submission.wait)
        time.sleep(0.05)
        submission.cancel()
        assert isinstance(waiting.exception(), pumice.CancelledError)


def test_ctrl_c_and_an_exit_end_a_submitted_run(counter: pumice.Module, tmp_path) -> None:
    counter.save(tmp_path / "counter.pumice")
    result = run_python(f"""
        import os, signal, threading, numpy as np, pumice
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        model = pumice.device().load(pumice.load({str(tmp_path / "counter.pumice")!r}))
        submission = model.submit({{"n": np.array(2**30)}})
        try:
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            submission.wait()
        except KeyboardInterrupt:
            print(model.run({{"n": np.array(4)}})["y"])
        submission = model.submit({{"n": np.array(2**30)}})
    """)
    assert (result.returncode, result.stdout, result.stderr) == (0, "[4.]\n", "")


def test_a_load_reports_and_is_cancelled(device: pumice.Device, module: pumice.Module) -> None:
    calls = []
    device.load(module, progress=lambda share: calls.append((share, threading.get_ident())))
    shares, threads = zip(*calls, strict=True)
    assert (shares[0], shares[-1], list(shares)) == (0, 1, sorted(shares))
    assert set(threads) == {threading.get_ident()}

    def give_up(share: float) -> None:
        if share >= 0.5:
            raise LookupError("enough")

    before = device._open.allocated_bytes
    with pytest.raises(LookupError, match="enough"):
        device.load(module, progress=give_up)
    assert device._open.allocated_bytes == before
    with pytest.raises(pumice.BadInputError, match="progress="):
        device.load(module, progress=True)


@pytest.mark.parametrize("spec", ["vulkan", "remote"])
def test_a_low_priority(spec: str, server, module: pumice.Module, classifier: Graph) -> None:
    with pumice.device(server.address if spec == "remote" else spec, low_priority=True) as device:
        assert_match(device.load(module).run(classifier.feeds), classifier.expected)


def check_binding(device: pumice.Device, model: pumice.Model, classifier: Graph) -> None:
    inputs = {name: device.tensor(0 * array) for name, array in classifier.feeds.items()}
    scores = device.empty(classifier.expected["scores"].shape, "float32")
    binding = model.bind(inputs, {"scores": scores})
    for start in binding.run, lambda: binding.submit().wait():
        for name, array in classifier.feeds.items():
            inputs[name].copy_from(array)
        scores.copy_from(np.zeros(scores.shape, np.float32))
        assert start() == {"scores": scores}
        assert_match({"scores": scores.numpy()}, {"scores": classifier.expected["scores"]})
        model.release_arena()
    features = model.run(classifier.feeds, {"scores": None})
    assert_match(features, {"features": classifier.expected["features"]})

    with pytest.raises(pumice.BadInputError, match="must be a Tensor to be bound"):
        model.bind(classifier.feeds, {})
    with pytest.raises(pumice.BadInputError, match="output 'features' is"):
        model.bind(inputs, {"features": scores})
    with pytest.raises(pumice.BadInputError, match="must come as a dict"):
        model.bind(inputs, [scores])


def test_a_binding(device: pumice.Device, module: pumice.Module, classifier: Graph) -> None:
    check_binding(device, device.load(module), classifier)


def test_a_binding_on_the_cpu(classifier: Graph) -> None:
    device = open_device("llvm")
    check_binding(device, device.load(pumice.compile(classifier.model, "llvm")), classifier)


def widen(rows: int) -> Graph:
    """Its intermediate tensors are far larger than its ports."""
    return Graph(
        "a = MatMul(x, u) b = MatMul(a, v) y = MatMul(b, w)",
        x=normal(rows, 4),
        u=weight(4, 128),
        v=weight(128, 128),
        w=weight(128, 4),
    )


def test_three_models_share_an_arena_and_give_it_back(device: pumice.Device) -> None:
    graphs = [widen(rows) for rows in (128, 256, 192)]
    modules = [pumice.compile(graph.model) for graph in graphs]
    models = []
    for each in modules:
        models.append(device.load(each, share_arena=models[0] if models else None))
    for model, graph in 2 * [*zip(models, graphs, strict=True)]:
        assert_match(model.run(graph.feeds), graph.expected)
    weights = sum(model.memory.weights for model in models)
    # Each weight is padded.
    assert 1 <= weights / (3 * 4 * (128 * 128 + 2 * 4 * 128)) < 1.2
    largest = models[1].memory.arena
    assert largest == pytest.approx(modules[1]._handle.plans[0].arena_estimate, rel=0.01)

    gc.collect()
    before = device._open.allocated_bytes
    for model in models:
        model.release_arena()
    assert (models[0].memory.arena, models[0].memory.state) == (0, 0)
    # Each also had ports of its own.
    assert largest <= before - device._open.allocated_bytes < 1.1 * largest
    with pytest.raises(pumice.BadInputError, match="another device"):
        pumice.device("vulkan").load(modules[0], share_arena=models[0])
