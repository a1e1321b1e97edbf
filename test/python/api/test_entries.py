"""Modules with several entry points, which share weights, states and the arena."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import oracle
import pumice
from matching import COVERING, Variant, assert_match, open_device
from programs import PUMICE, ROOT, output_of, run
from pumice import BadInputError, Dim, Entry, UnsupportedError
from stateful import Reference, draw, with_weights
from translator import (
    CALLS,
    HEADS,
    SHAPES,
    SOURCE,
    TABLE,
    WORDS,
    Translation,
    decoder,
    encoder,
    entries,
    words,
)


@pytest.fixture(scope="module")
def translator() -> pumice.Module:
    return pumice.compile(entries())


def check_calls(model: pumice.Model, precision: str = "fp32") -> None:
    reference = Translation()
    for entry, feeds in CALLS:
        assert_match(model.run(feeds, entry=entry), reference.run(feeds, entry), precision)


def count_tables(module: pumice.Module, bytes_per_element: float) -> int:
    """How many tensors of the plan are as large as the tied weight."""
    tensors = module._handle.plans[0].tensors
    return sum(each.is_weight and each.size >= TABLE.size * bytes_per_element for each in tensors)


def test_a_state_passes_from_the_encoder_to_the_decoder(
    device: pumice.Device, translator: pumice.Module, tmp_path: Path
) -> None:
    translator.save(tmp_path / "module")
    assert (tmp_path / "module").stat().st_size < 2 * TABLE.nbytes
    model = device.load(pumice.load(tmp_path / "module"))
    check_calls(model)
    check_calls(model.clone())
    model.reset()
    entry, feeds = CALLS[1]
    assert_match(model.submit(feeds, entry=entry).wait(), Translation().run(feeds, entry))


@pytest.mark.parametrize(
    ("variant", "head"),
    list(
        zip([*COVERING, Variant("adreno-750", "fp16"), Variant("llvm")], [*HEADS] * 2, strict=True)
    ),
    ids=str,
)
def test_a_tied_weight_is_stored_once(variant: Variant, head: str) -> None:
    module = variant.compile(entries(head))
    assert count_tables(module, 2) == 1
    device = open_device("llvm" if variant.target == "llvm" else "vulkan")
    check_calls(device.load(module), variant.precision)


def test_a_quantized_tied_weight_is_stored_once() -> None:
    """The oracle is each model alone, which is quantized in the same way."""
    device = open_device("vulkan")
    module = pumice.compile(entries(), quantize="int8")
    assert count_tables(module, 1) == 1
    model = device.load(module)
    ids, tokens = {"ids": words(SOURCE)}, {"tokens": words(2)}
    hidden = device.load(pumice.compile(encoder(), quantize="int8")).run(ids)["hidden"]
    alone = pumice.compile(decoder(), quantize="int8", shapes=SHAPES, state={"past": "present"})
    model.run(ids, entry="encode")
    assert_match(
        model.run(tokens, entry="decode"), device.load(alone).run(tokens | {"memory": hidden})
    )


def test_two_pytorch_modules_share_a_parameter() -> None:
    import torch

    torch.manual_seed(0)
    embed, head = torch.nn.Embedding(*TABLE.shape), torch.nn.Linear(*TABLE.T.shape, bias=False)
    head.weight = embed.weight
    examples = {
        "embed": (embed, torch.tensor([3, 7])),
        "head": (head, torch.randn(2, TABLE.shape[1])),
    }
    module = pumice.compile(
        {name: Entry(net.eval(), example_inputs=(x,)) for name, (net, x) in examples.items()}
    )
    assert count_tables(module, 4) == 1
    model = open_device("vulkan").load(module)
    for name, (net, x) in examples.items():
        [port], [result] = module.entries[name]
        assert_match(model.run({port: x}, entry=name), {result: net(x).detach().numpy()})


def test_weights_that_differ_in_one_element_or_in_precision_are_kept_apart() -> None:
    text = "main(float[2, 32] x) => (float[2, ?] y) { y = MatMul(x, w) }"
    changed = TABLE.T.copy()
    changed[-1, -1] += 100
    first, second = with_weights(text, w=TABLE.T), with_weights(text, w=changed)
    models = {"half": first, "full": first, "changed": second}
    module = pumice.compile(
        {n: Entry(m, precision="fp16" if n == "half" else None) for n, m in models.items()}
    )
    assert count_tables(module, 2) == 3
    model, feeds = open_device("vulkan").load(module), {"x": draw(2, 32)}
    for name, source in models.items():
        precision = "fp16" if name == "half" else "fp32"
        assert_match(model.run(feeds, entry=name), dict(oracle.reference(source, feeds)), precision)


def test_each_target_has_each_entry_point() -> None:
    module = pumice.compile(entries(), ["adreno-750", "vulkan"], precision="fp16")
    names = [[entry.name for entry in plan.entries] for plan in module._handle.plans]
    assert names == [["encode", "decode"]] * 2
    check_calls(open_device("vulkan").load(module), "fp16")


APPEND = with_weights(
    """main(float[seq, 4] x, float[past, 4] rows) => (float[?, 4] all) {
        bent = Tanh(x)
        all = Concat<axis=0>(rows, bent)
    }"""
)
READ = with_weights("main(float[past, 4] rows) => (float[past, 4] y) { y = Neg(rows) }")
ROWS = {"past": Dim("past", max=6)}
APPENDING = Entry(APPEND, shapes=ROWS | {"seq": Dim("seq", max=4)}, state={"rows": "all"})


def test_entry_points_append_to_one_cache_and_read_it_when_it_is_full(
    device: pumice.Device,
) -> None:
    module = pumice.compile(
        {
            "read": Entry(READ, shapes=ROWS, state={"rows": None}),
            "chunk": APPENDING,
            "pair": Entry(APPEND, shapes=ROWS | {"seq": 2}, state={"rows": "all"}),
        }
    )
    model, reference = device.load(module), Reference(APPEND, {"rows": "all"})
    assert model.run({}, entry="read")["y"].shape == (0, 4)
    for entry, count in ("chunk", 3), ("pair", 2), ("chunk", 1):
        feeds = {"x": draw(count, 4, seed=count)}
        model.run(feeds, entry=entry)
        reference.run(feeds)
        assert_match(model.run({}, entry="read"), {"y": -reference.state["rows"]})
    with pytest.raises(BadInputError, match="the context is full"):
        model.run(feeds, entry="chunk")


def test_truncating_keeps_what_the_encoder_wrote(translator: pumice.Module) -> None:
    model = open_device("vulkan").load(translator)
    *_, last = [model.run(feeds, entry=entry) for entry, feeds in CALLS[:3]]
    model.truncate(3)
    assert_match(model.run(CALLS[2][1], entry="decode"), last)


def test_a_state_that_is_returned_unchanged_is_not_copied() -> None:
    text = "main(float[4] h) => (float[4] same, float[4] y) {{ same = {}(h) y = Neg(h) }}"
    module = pumice.compile(
        {op: Entry(with_weights(text.format(op))) for op in ("Identity", "Exp")},
        state={"h": "same"},
    )
    model = open_device("vulkan").load(module)
    assert len(model.profile(entry="Identity", warm_up_s=0, duration_s=0).rows) == 1
    model.run({}, entry="Exp")
    for _ in range(2):
        assert_match(model.run({}, entry="Identity"), {"y": np.full(4, -1, np.float32)})


def test_entry_points_are_listed_and_measured_apart(
    device: pumice.Device, translator: pumice.Module
) -> None:
    ports = {name: [list(side) for side in each] for name, each in translator.entries.items()}
    assert ports == {"encode": [["ids"], ["pooled"]], "decode": [["tokens"], ["logits"]]}
    assert translator.entries["decode"].outputs["logits"].shape == (Dim("seq", max=3), WORDS)
    assert "decode('tokens' as" in repr(translator)
    model = device.load(translator)
    for entry, feeds in ("encode", None), CALLS[1]:
        rows = model.profile(feeds, entry=entry, warm_up_s=0, duration_s=0).rows
        assert {row.kernel.partition("/")[0] for row in rows} == {entry}
        assert model.benchmark(feeds, entry=entry, warm_up_s=0, duration_s=0).host_ms > 0
    check_calls(model)


def test_a_run_must_name_an_entry_point(translator: pumice.Module, module: pumice.Module) -> None:
    model = open_device("vulkan").load(translator)
    with pytest.raises(BadInputError, match=r"several entry points\n.*'encode', 'decode'"):
        model.run({})
    for wrong in "decoder", 1, ["decode"]:
        with pytest.raises(BadInputError, match="there is no entry point"):
            model.benchmark(entry=wrong)
    with pytest.raises(BadInputError, match="the entry point 'decode' takes 'tokens'"):
        model.run(CALLS[0][1], entry="decode")
    with pytest.raises(BadInputError, match=r"see module\.entries"):
        _ = translator.inputs
    assert module.entries == {"main": (module.inputs, module.outputs)}


def writer(signature: str, **options: object) -> Entry:
    model = with_weights(f"main({signature} x) => ({signature} y) {{ y = Neg(x) }}")
    return Entry(model, state={"memory": "y"}, **options)


DECODE = entries()["decode"]
REFUSALS = {
    "type": (
        {"a": writer("float16[5, 32]"), "b": DECODE},
        r"'memory' is f16\[5, 32\] in entry point 'a', but f32\[5, 32\] in 'b'",
    ),
    "shape": ({"a": writer("float[32, 5]"), "b": DECODE}, r"is f32\[32, 5\] in entry point 'a'"),
    "context": (
        {
            "a": APPENDING,
            "b": Entry(READ, shapes={"past": Dim("past", max=7)}, state={"rows": None}),
        },
        r"f32\[0..6, 4\] in entry point 'a', but f32\[0..7, 4\]",
    ),
    "kind": (
        {"a": APPENDING, "b": Entry(READ, shapes={"past": 6}, state={"rows": None})},
        r"but f32\[6, 4\] in 'b'",
    ),
    "no-writer": ({"b": DECODE}, "nothing writes the state 'memory'"),
    "no-reader": ({"a": writer("float[4]"), "b": APPENDING}, "no input 'memory' to keep as state"),
    "no-input": (
        {"a": writer("float[4]"), "b": Entry(encoder(), state={"memory": None})},
        "entry point 'b': there is no input 'memory'",
    ),
    "no-shapes": ({"a": APPENDING, "b": Entry(READ)}, "entry point 'b': .*past"),
    "empty": ({}, "is empty"),
    "no-name": ({"": APPENDING}, "cannot name an entry point ''"),
    "no-dict": (APPENDING, "needs a name"),
    "no-entry": ({"a": READ}, "wrap the model"),
}


@pytest.mark.parametrize(("given", "message"), REFUSALS.values(), ids=REFUSALS)
def test_bad_entry_points_are_refused(given: dict[str, Entry], message: str) -> None:
    with pytest.raises(BadInputError, match=message):
        pumice.compile(given)


def test_what_entry_points_cannot_do_is_refused(tmp_path: Path) -> None:
    both = with_weights(
        "main(float[past, 4] rows, float[past, 4] more) => (float[past, 4] y)"
        "{ y = Add(rows, more) }"
    )
    reader = Entry(both, shapes=ROWS, state={"rows": None, "more": None})
    other = onnx.parser.parse_model(onnx.printer.to_text(APPEND).replace("rows", "more"))
    more = Entry(other, shapes=APPENDING.options["shapes"], state={"more": "all"})
    with pytest.raises(
        UnsupportedError, match="appends to 'rows', but not to 'more', which has the"
    ):
        pumice.compile({"a": APPENDING, "b": more, "c": reader})
    with pytest.raises(UnsupportedError, match="only writes the state 'memory', but its size"):
        pumice.compile({"a": writer("float[n, 32]", shapes={"n": Dim("n", max=5)}), "b": DECODE})
    with pytest.raises(BadInputError, match="no option 'target'"):
        Entry(READ, target="vulkan")
    with pytest.raises(BadInputError, match="cannot be tuned or verified together"):
        pumice.verify(entries())
    with pytest.raises(BadInputError, match="cannot be tuned or verified together"):
        pumice.tune(entries(), tuning=tmp_path / "records")


def test_the_command_line_compiles_and_runs_entry_points(
    translator: pumice.Module, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(tmp_path)
    onnx.save(encoder(), "encoder.onnx")
    onnx.save(decoder(), "decode.onnx")
    output_of(
        *(*PUMICE, "compile", "encode=encoder.onnx", "decode.onnx"),
        *("--shape", "decode:seq=1..3", "--shape", "decode:past=1..8"),
        *("--state", "encode:memory=hidden", "--state", "decode:memory"),
        *("--state", "decode:past=present"),
    )
    translator.save("expected.pumice")
    assert Path("encoder.pumice").read_bytes() == Path("expected.pumice").read_bytes()
    assert "Entry point decode" in output_of(*PUMICE, "inspect", "encoder.pumice")

    entry, feeds = CALLS[1]
    expected = Translation().run(feeds, entry)
    np.save("tokens.npy", feeds["tokens"])
    arguments = "encoder.pumice", "-i", "tokens=tokens.npy", "-o"
    output_of(*PUMICE, "run", *arguments, "out.npz", "--entry", entry)
    assert_match(dict(np.load("out.npz")), expected)
    output_of("pumice-run", *arguments, ".", "--entry", entry, "--profile")
    assert_match({"logits": np.load("logits.npy")}, expected)
    assert "give --entry one of" in run(*PUMICE, "bench", "encoder.pumice").stderr
    assert "'encode', 'decode'" in run("pumice-run", "encoder.pumice", "--entry", "x").stderr


def test_a_c_program_passes_the_state(translator: pumice.Module, tmp_path: Path) -> None:
    translator.save(tmp_path / "module")
    library = ROOT / "build/runtime/c"
    output_of(
        *("clang", "-std=c99", "-Wall", "-Werror", ROOT / "examples/embed/translate.c"),
        *(f"-I{ROOT}/runtime/c", f"-L{library}", f"-Wl,-rpath,{library}", "-lpumice"),
        *("-o", tmp_path / "translate"),
    )
    ids, reference, token, expected = words(SOURCE), Translation(), 0, []
    reference.run({"ids": ids}, "encode")
    for _ in range(4):
        logits = reference.run({"tokens": np.array([token])}, "decode")["logits"]
        token = logits.argmax()
        expected.append((token, logits.max()))
    lines = output_of(tmp_path / "translate", tmp_path / "module", *map(str, ids)).splitlines()
    assert_match({"y": np.loadtxt(lines, np.float32)}, {"y": np.array(expected, np.float32)})
