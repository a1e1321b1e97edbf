"""Running a model with `state=`: caches that grow in place, and tensors of a fixed size."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import pumice
from graphs import parse
from matching import COVERING, Variant, assert_match, in_every_variant, open_device
from programs import PUMICE, output_of, run
from pumice import BadInputError
from servers import Relay, Server
from stateful import (
    CHUNK,
    CONTEXT,
    MASKED_SHAPES,
    RECURRENT_STATE,
    SHAPES,
    WORDS,
    Reference,
    decoder,
    draw,
    recurrent,
    tokens,
)

BRIEFLY = {"warm_up_s": 0, "duration_s": 0}


@pytest.fixture(scope="module")
def decoding() -> pumice.Module:
    return pumice.compile(decoder(), state="auto", shapes=SHAPES)


@pytest.fixture(scope="module")
def recurring() -> pumice.Module:
    return pumice.compile(recurrent(), state=RECURRENT_STATE)


@pytest.fixture(params=["decoding", "recurring"])
def either(request: pytest.FixtureRequest) -> tuple[pumice.Module, dict]:
    feeds = tokens(1) if request.param == "decoding" else {"x": draw(1, 5)}
    return request.getfixturevalue(request.param), feeds


def follow(model: pumice.Model, reference: Reference, counts: list[int], precision="fp32") -> None:
    for seed, count in enumerate(counts):
        feeds = tokens(count, seed)
        assert_match(model.run(feeds), reference.run(feeds), precision)


@in_every_variant
def test_prompts_and_single_tokens_fill_the_context(variant: Variant) -> None:
    model = variant.load(decoder(), state="auto", shapes=SHAPES)
    follow(model, Reference(decoder()), [CHUNK, 1, 1, 3, 1, 6, 1], variant.precision)
    assert model._handle.length == CONTEXT


@pytest.mark.parametrize("variant", [COVERING[0], Variant("llvm")], ids=str)
def test_a_last_chunk_fits_exactly_into_ragged_heads(variant: Variant) -> None:
    source = decoder(layers=2, size=6)
    model = variant.load(source, state="auto", shapes=SHAPES)
    follow(model, Reference(source), [1, CHUNK, 5, 7], variant.precision)


@in_every_variant
def test_a_state_of_fixed_size_starts_as_zeros(variant: Variant) -> None:
    model = variant.load(recurrent(), state=RECURRENT_STATE)
    for _ in range(2):
        reference = Reference(recurrent(), RECURRENT_STATE)
        for seed in range(4):
            feeds = {"x": draw(1, 5, seed=seed)}
            assert_match(model.run(feeds), reference.run(feeds), variant.precision)
        model.reset()


def test_the_state_is_no_input_or_output(decoding: pumice.Module, recurring: pumice.Module) -> None:
    assert (list(decoding.inputs), list(decoding.outputs)) == (["ids"], ["logits"])
    assert (list(recurring.inputs), list(recurring.outputs)) == (["x"], ["y", "before"])


def test_a_full_context_is_an_error_that_loses_nothing(device, decoding: pumice.Module) -> None:
    model, reference = device.load(decoding), Reference(decoder())
    follow(model, reference, [CHUNK, CHUNK])
    with pytest.raises(BadInputError, match=r"full: it holds 18 of 22 .* needs 23\n  .*'past'"):
        model.run(tokens(5))
    follow(model, reference, [4])
    for call in model.run, model.submit, model.benchmark:
        with pytest.raises(BadInputError, match="the context is full: it holds 22 of 22"):
            call(tokens(1))
    assert model._handle.length == CONTEXT


def test_truncate_and_reset_go_back(device: pumice.Device, decoding: pumice.Module) -> None:
    model, reference = device.load(decoding), Reference(decoder())
    follow(model, reference, [7, 1, 1])
    for bad in [10, -1, 2**70, 1.5]:
        with pytest.raises(BadInputError, match=f"cannot keep {bad} positions.*\n.* 0 to 9"):
            model.truncate(bad)
    model.truncate(5)
    reference.state = {name: cache[:, :, :5] for name, cache in reference.state.items()}
    follow(model, reference, [1, 4])
    assert model._handle.length == 10
    model.reset()
    follow(model, Reference(decoder()), [1, 2])


def test_a_fixed_state_beside_a_cache_goes_back_only_to_the_start(device: pumice.Device) -> None:
    source = parse("""main(float[seq] x, float[past] past, float[1] past_sum)
                          => (float[1] y, float[?] present, float[1] present_sum) {
        present = Concat<axis=0>(past, x)
        all = ReduceSum(present)
        present_sum = Add(past_sum, all)
        y = Neg(present_sum)
    }""")
    model = device.load(pumice.compile(source, state="auto", shapes=SHAPES))
    ones = {count: {"x": np.ones(count, np.float32)} for count in (1, 2)}
    assert [model.run(ones[count])["y"] for count in (2, 1)] == [-2, -5]
    with pytest.raises(BadInputError, match="position 2: the state 'past_sum' has a fixed size"):
        model.truncate(2)
    model.truncate(3)
    assert model.run(ones[2])["y"] == -10
    model.reset()
    assert model.run(ones[1])["y"] == -1


def test_a_clone_has_a_fresh_state_of_its_own(device: pumice.Device, either: tuple) -> None:
    module, feeds = either
    model = device.load(module)
    results = [model.run(feeds) for _ in range(3)]
    model.reset()
    model.run(feeds)
    clone = model.clone()
    for each, step in [(clone, 0), (model, 1), (clone, 1), (clone, 2), (model, 2)]:
        np.testing.assert_equal(each.run(feeds), results[step])


def test_measuring_leaves_the_state_as_it_was(device: pumice.Device, either: tuple) -> None:
    module, feeds = either
    model, twin = device.load(module), device.load(module)
    for measure in model.benchmark, model.profile:
        for given in feeds, None:
            measure(given, **BRIEFLY)
            np.testing.assert_equal(model.submit(feeds).wait(), twin.run(feeds))


def test_random_inputs_fit_what_is_left_of_the_context(device, decoding: pumice.Module) -> None:
    model = device.load(decoding)
    for count in [CHUNK, CHUNK]:
        model.run(tokens(count))
    first = next(row for row in model.profile(**BRIEFLY).rows if row.count and "x0" in row.nodes)
    assert (1, 4) in [operand.shape for operand in first.inputs]


def test_a_mask_spans_the_past_and_the_new_tokens() -> None:
    source = decoder(masked=True)
    model = Variant("llvm").load(source, state="auto", shapes=MASKED_SHAPES)
    reference = Reference(source)
    for count in [5, 1, 1, 3]:
        feeds = tokens(count) | {"mask": np.arange(model._handle.length + count)[None] % 3 != 1}
        assert_match(model.run(feeds), reference.run(feeds))
    with pytest.raises(BadInputError, match="do not broadcast"):
        model.run(tokens(1) | {"mask": np.ones((1, 10), bool)})
    model.benchmark(**BRIEFLY)
    assert model._handle.length == 10


def test_one_token_has_dispatches_of_its_own(decoding: pumice.Module) -> None:
    model = open_device("vulkan").load(decoding)
    step, prompt = (model.profile(tokens(count), **BRIEFLY).rows for count in (1, 2))
    assert {(a.count, b.count) for a, b in zip(step, prompt, strict=True)} == {(1, 0), (0, 1)}


def test_the_rotation_appends_the_keys_at_a_cost_that_does_not_grow(
    decoding: pumice.Module,
) -> None:
    model, plan = open_device("vulkan").load(decoding), decoding._handle.plans[0]

    def find_writer() -> tuple[list[str], int]:
        rows = model.profile(tokens(1), **BRIEFLY).rows
        (writer,) = (
            row
            for row, dispatch in zip(rows, plan.dispatches, strict=True)
            for tensor, writes in zip(
                dispatch.tensors, plan.kernels[dispatch.kernel].writes, strict=True
            )
            if row.count and writes and tensor == plan.states["past_0_key"]
        )
        return writer.nodes, writer._bytes

    nodes, moved = find_writer()
    assert "rotated0" in nodes
    model.run(tokens(CHUNK))
    assert find_writer() == (nodes, moved)


@pytest.mark.parametrize("target", ["vulkan", "native"])
def test_the_device_holds_one_of_each_weight_and_caches_of_the_context(target: str) -> None:
    device, source = open_device("vulkan"), decoder(layers=2, size=128)
    module = pumice.compile(source, target, precision="fp16", state="auto", shapes=SHAPES)
    halves = sum(2 * int(np.prod(weight.dims)) for weight in source.graph.initializer)
    weights = sum(each.size for each in module._handle.plans[0].tensors if each.is_weight)
    assert weights <= 1.02 * halves
    caches = [module._handle.plans[0].tensors[n] for n in module._handle.plans[0].states.values()]
    assert [(each.dtype, each.size) for each in caches] == [("float16", 2 * 2 * CONTEXT * 128)] * 4
    if target == "vulkan":
        model = device.load(module)
        before = device._handle.allocated_bytes
        clone = model.clone()
        own = clone._handle.memory.arena + clone._handle.memory.state
        assert own <= device._handle.allocated_bytes - before <= own + 0.15 * (own + weights)


def test_a_remote_step_is_one_small_round_trip(server: Server, decoding: pumice.Module) -> None:
    relay = Relay(server)
    with pumice.device(relay.address) as device:
        model = device.load(decoding)
        model.run(tokens(CHUNK))
        sent, received, round_trips = relay.sent, relay.received, relay.round_trips
        model.run(tokens(1))
        assert relay.round_trips == round_trips + 1
        assert 4 * WORDS < relay.sent - sent + relay.received - received < 1024


def test_several_targets_share_a_file(tmp_path: Path) -> None:
    targets = ["adreno-750", "vulkan"]
    pumice.compile(decoder(), targets, state="auto", shapes=SHAPES).save(tmp_path / "both.pumice")
    model = open_device("vulkan").load(pumice.load(tmp_path / "both.pumice"))
    follow(model, Reference(decoder()), [4, 1])


def test_verify_starts_each_run_afresh() -> None:
    assert pumice.verify(recurrent(), state=RECURRENT_STATE)
    assert pumice.verify(decoder(), state="auto", shapes=SHAPES, repeats=3)


def test_the_command_line_compiles_it_and_pumice_run_keeps_it(tmp_path: Path) -> None:
    source, module = tmp_path / "model.onnx", tmp_path / "model.pumice"
    command = [*PUMICE, "compile", source, "-o", module]
    onnx.save(recurrent(), source)
    output_of(*command, *(f"--state={name}={output}" for name, output in RECURRENT_STATE.items()))
    output_of("pumice-run", module, "--runs", "4", "--output", tmp_path)
    assert np.load(tmp_path / "before.npy") == 3

    onnx.save(decoder(), source)
    output_of(*command, "--state", "auto", "--shape", "seq=1..9", "--shape", "past=0..22")
    assert "18 of 22 positions" in output_of("pumice-run", module, "--runs", "2")
    assert "the context is full" in run("pumice-run", module, "--runs", "3").stderr
