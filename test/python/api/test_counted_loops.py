"""Loops that run in recorded windows, with bindings, cancellations and arenas that come and go."""

import numpy as np
import pytest

import oracle
import pumice
from graphs import parse
from matching import assert_match

# The body reads an input, and the loop carries one output and stacks the other.
MODEL = parse("""
main(float[256] x, int64 count) => (float[256] y, float[?, 256] rows) {
    y, rows = Loop(count, "", x) <
        body = turn(int64 i, bool going, float[256] was)
            => (bool same, float[256] now, float[256] row) {
            same = Identity(going)
            wave = Cos(was)
            now = Add(wave, x)
            real = Cast<to=1>(i)
            row = Mul(now, real)
        }>
}""")
# This is a full window and three smaller ones, of which the last copies the carried tensor back.
MOST = 64 + 4 + 2 + 1


def feeds_for(count: int) -> oracle.Arrays:
    return {"x": np.linspace(-0.5, 0.1, 256, dtype=np.float32), "count": np.array(count)}


def check(model: pumice.Model, count: int) -> None:
    assert_match(model.run(feeds_for(count)), oracle.reference(MODEL, feeds_for(count)))


@pytest.fixture(scope="module")
def looping() -> pumice.Module:
    return pumice.compile(MODEL, max_sizes=MOST)


def bind(device: pumice.Device, model: pumice.Model, in_place: bool = False):
    inputs = {name: device.tensor(array) for name, array in feeds_for(MOST).items()}
    y = inputs["x"] if in_place else device.empty((256,), "float32")
    outputs = {"y": y, "rows": device.empty((MOST, 256), "float32")}
    return model.bind(inputs, outputs), outputs


@pytest.mark.parametrize("in_place", [False, True], ids=["apart", "over-the-input"])
def test_a_loop_works_on_bound_tensors(device, looping, in_place: bool) -> None:
    model = device.load(looping)
    for start in lambda binding: binding.run(), lambda binding: binding.submit().wait():
        binding, outputs = bind(device, model, in_place)
        start(binding)
        results = {name: tensor.numpy() for name, tensor in outputs.items()}
        assert_match(results, oracle.reference(MODEL, feeds_for(MOST)))
        check(model, 3)


def test_bindings_share_the_memory_for_stacked_rows(device, looping) -> None:
    model = device.load(looping)
    first, second = (bind(device, model)[0] for _ in range(2))
    first.run()
    before = device._open.allocated_bytes
    second.run()
    assert device._open.allocated_bytes - before < feeds_for(0)["x"].nbytes


def test_windows_are_recorded_again_for_a_new_arena(device, looping) -> None:
    before = device._open.allocated_bytes
    model = device.load(looping)
    check(model, MOST)
    larger = device.load(pumice.compile(MODEL, max_sizes=999), share_arena=model)
    for each, count in (model, 66), (larger, 200), (model, 5):
        check(each, count)
    model.release_arena()
    larger.release_arena()
    assert device._open.allocated_bytes - before == model.memory.weights + larger.memory.weights
    check(model, MOST)


def test_a_cancelled_loop_leaves_no_iterations_behind(device) -> None:
    text = """
    main(float[4] x, int64 count) => (float[4] y) {
        y = Loop(count, "", x) <
            body = turn(int64 i, bool going, float[4] was) => (bool same, float[4] now) {
                same = Identity(going)
                real = Cast<to=1>(i)
                now = Add(was, real)
            }>
    }"""
    model = device.load(pumice.compile(parse(text)))
    x, count = device.tensor(np.zeros(4, np.float32)), device.tensor(np.array(2**30))
    y = device.empty((4,), "float32")
    binding = model.bind({"x": x, "count": count}, {"y": y})
    submission = binding.submit()
    with pytest.raises(TimeoutError):
        submission.wait(timeout=0.05)
    submission.cancel()
    with pytest.raises(pumice.CancelledError):
        submission.wait()
    count.copy_from(np.array(67))
    binding.run()
    assert y.numpy().tolist() == [sum(range(67))] * 4
