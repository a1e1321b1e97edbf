"""All that Python and the `pumice` command offer without an underscore.

Nothing here may go or change. Whatever is added is kept for good, and needs a line in the manual.
"""

import csv
import inspect
import json
import re
from collections.abc import Callable
from pathlib import Path

import pytest
import typer.main

import pumice
from graphs import Graph
from matching import open_device
from programs import ROOT
from pumice._cli import app
from pumice._tuning.result import Report
from pumice._verify.result import Verification

SAMPLING = "feeds=None, *, entry=None, warm_up_s=0.1, duration_s=0.5, cool_down_s=0.0"
ERRORS = [
    "BadInputError",
    "CancelledError",
    "DeviceLostError",
    "OutOfMemoryError",
    "UnsupportedError",
]

# By object. A class without arguments here is made by Pumice alone.
MEMBERS = {
    "pumice": [
        *ERRORS,
        "Device",
        "Dim(name, *, min=1, max, multiple_of=1)",
        "Entry(model, **options)",
        "Error",
        "LanguageModel(model)",
        "Frame(data, *, crop=None, rotation=0, row_stride=None, chroma_row_stride=None, "
        "chroma_pixel_stride=None, chroma_offsets=None)",
        "Image(format, height, width, *, mean=0.0, std=1.0, max_row_stride=None, full_range=True)",
        "Model",
        "Module",
        "Quantize(bits, group_size=32, symmetric=True, skip=(), *, overrides=<factory>, "
        "method='nearest', activations=None)",
        "Target",
        "Tensor",
        "TimedOutError",
        "compile(model, target='vulkan', *, example_inputs=None, precision=None, "
        "accumulate='fp32', storage='auto', shapes=None, max_sizes=None, values=None, "
        "outputs=None, keep_fp32=(), quantize=None, state=None, images=None, tuning=None, "
        "metadata=None)",
        "compile_language_model(source, target='vulkan', *, context, precision='fp16', "
        "quantize=None, cache=None, chunk=128, embeddings=False)",
        "device(spec='vulkan', *, low_priority=False)",
        "devices()",
        "is_available(spec='vulkan')",
        "load(path)",
        "onnx_backend",
        "tune(model, device='vulkan', *, tuning, budget_s=100, target=None, feeds=None, **options)",
        "verify(model, device='vulkan', *, target=None, feeds=None, repeats=5, **options)",
    ],
    "onnx_backend": [
        "is_compatible(model, device='vulkan', **options)",
        "prepare(model, device='vulkan', **options)",
        "run_model(model, inputs, device='vulkan', **options)",
        "run_node(node, inputs, device='vulkan', outputs_info=None, *, opset_version=None, "
        "**options)",
        "supports_device(device)",
    ],
    "prepared": ["run(inputs, **kwargs)"],
    "dim": ["max", "min", "multiple_of", "name"],
    "entry": ["model", "options"],
    "quantize": ["activations", "bits", "group_size", "method", "overrides", "skip", "symmetric"],
    "target": ["from_json(text)", "name", "to_json()"],
    "module": ["entries", "inputs", "kernels", "metadata", "outputs", "save(path)"],
    "signature": ["inputs", "outputs"],
    "port": ["dtype", "shape"],
    "kernel": ["name", "spirv"],
    "device": [
        "__enter__()",
        "close()",
        "empty(shape, dtype, scope='global')",
        "load(module, *, progress=None, share_arena=None)",
        "name",
        "target",
        "tensor(array, scope='global')",
        "timer()",
    ],
    "tensor": [
        "alias(shape, dtype, scope)",
        "copy_from(array_or_tensor)",
        "dtype",
        "numpy()",
        "scope",
        "shape",
        "to(scope)",
    ],
    "timer": ["__enter__()", "clock", "elapsed_us"],
    "model": [
        f"benchmark({SAMPLING})",
        "bind(inputs, outputs, *, entry=None)",
        "clone()",
        "get_state()",
        "length",
        f"profile({SAMPLING}, peaks=True)",
        "memory",
        "release_arena()",
        "reset()",
        "run(feeds, outputs=None, *, entry=None)",
        "seed(n)",
        "set_state(state)",
        "submit(feeds, outputs=None, *, entry=None)",
        "truncate(n)",
    ],
    "submission": ["cancel()", "done()", "wait(timeout=None)"],
    "binding": ["run()", "submit()"],
    "memory": ["arena", "state", "weights"],
    "image": ["format", "full_range", "height", "max_row_stride", "mean", "std", "width"],
    "frame": [
        *["chroma_offsets", "chroma_pixel_stride", "chroma_row_stride", "crop", "data"],
        *["geometry", "rotation", "row_stride"],
    ],
    "benchmark": ["device_ms", "host_ms", "samples"],
    "sample": ["device_ms", "host_ms"],
    "profile": ["peaks", "rows", "run_us", "save(path)", "sum_us"],
    "row": [
        *["arithmetic_share", "count", "device_us", "gb_per_s", "gflop_per_s", "inputs"],
        *["is_cliff", "kernel", "memory_share", "nodes", "outputs", "schedule", "share"],
    ],
    "operand": ["scope", "shape"],
    "verification": ["__bool__()"],
    "tuning report": [],
}

COMPILING = (
    "--target --precision --accumulate=fp32 --storage=auto --shape --value --result --keep-fp32 "
    "--state --image --quantize --group-size --asymmetric --skip-quantizing --activations --tuning "
    "--dump-ir"
)
COMPILING += " --node-bits --quantize-method --max-size --metadata"
ANSWERING = (
    "MODEL --system --device/-d=vulkan --target --context=2048 --precision=fp16 --quantize --cache "
    "--chunk=128 --embeddings --output/-o --max-tokens --temperature --top-k --top-p --min-p --seed"
)
RUNNING = f"{COMPILING} --input/-i --device/-d=vulkan"
MEASURING = f"{RUNNING} --entry --low-priority --warm-up=0.1 --duration=0.5 --cool-down"
COMMANDS = {
    "devices": "--json",
    "compile": f"MODEL {COMPILING} --output/-o",
    "run": f"FILE {RUNNING} --entry --low-priority --output/-o --seed",
    "bench": f"FILE {MEASURING}",
    "profile": f"FILE {MEASURING} --output/-o --no-peaks",
    "verify": f"MODEL {RUNNING} --repeats=5",
    "tune": f"MODEL {COMPILING} --input/-i --device/-d --budget=100",
    "inspect": f"FILE {COMPILING} --stats --gpu --device/-d",
    "generate": f"{ANSWERING} PROMPT --raw",
    "chat": ANSWERING,
    "build-android": "--output/-o=pumice-android --abi=arm64-v8a --aar",
}

COLUMNS = (
    "kernel nodes device_us share gflop_per_s gb_per_s count schedule inputs outputs "
    "arithmetic_share memory_share is_cliff"
)


@pytest.fixture(scope="module")
def objects(classifier: Graph, module: pumice.Module) -> dict[str, object]:
    """One of everything that a program can get hold of."""
    device = open_device("llvm")
    model = device.load(pumice.compile(classifier.model, "llvm"))
    benchmark = model.benchmark(warm_up_s=0, duration_s=0)
    profile = model.profile(warm_up_s=0, duration_s=0)
    with device.timer() as timer:
        submission = model.submit(classifier.feeds)
    return {
        "pumice": pumice,
        "onnx_backend": pumice.onnx_backend,
        "prepared": pumice.onnx_backend.prepare(classifier.model, "llvm"),
        "dim": pumice.Dim("n", max=2),
        "entry": pumice.Entry(classifier.model),
        "signature": module.entries["main"],
        "quantize": pumice.Quantize(4),
        "target": device.target,
        "module": module,
        "port": module.inputs["image"],
        "kernel": module.kernels[0],
        "device": device,
        "tensor": device.tensor(b"\1"),
        "timer": timer,
        "model": model,
        "submission": submission,
        "binding": model.bind({n: device.tensor(a) for n, a in classifier.feeds.items()}, {}),
        "memory": model.memory,
        "image": pumice.Image("rgba", 1, 1),
        "frame": pumice.Frame(b"RGBA"),
        "benchmark": benchmark,
        "sample": benchmark.samples[0],
        "profile": profile,
        "row": profile.rows[0],
        "operand": profile.rows[0].outputs[0],
        "verification": Verification("", 0, 0, 1, [], {}, {}),
        "tuning report": Report(Path(), []),
    }


def describe_arguments(function: Callable) -> str:
    """Without types. Pumice's own arguments have an underscore, or are positional only."""
    public = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if not each.name.startswith("_") and each.kind != each.POSITIONAL_ONLY
    ]
    return str(inspect.Signature(public))


def describe_member(owner: object, name: str) -> str:
    member = getattr(owner, name)
    if inspect.isroutine(member):
        return name + describe_arguments(member)
    if inspect.isclass(member) and not issubclass(member, Exception):
        return name + describe_arguments(member).removesuffix("()")
    return name


@pytest.mark.parametrize("kind", MEMBERS)
def test_members(kind: str, objects: dict[str, object]) -> None:
    owner = objects[kind]
    names = {name for name in dir(owner) if name[0] != "_" or name in ("__bool__", "__enter__")}
    if isinstance(owner, tuple):
        names -= set(dir(tuple))
    assert sorted(describe_member(owner, name) for name in names) == sorted(MEMBERS[kind])


@pytest.mark.parametrize("package", ["pumice", "onnx_backend"])
def test_a_star_imports_them_all(package: str, objects: dict[str, object]) -> None:
    names = [member.partition("(")[0] for member in MEMBERS[package]]
    assert sorted(objects[package].__all__) == sorted(names)


def test_no_other_module_is_public() -> None:
    files = (ROOT / "python/pumice").iterdir()
    assert {file.name for file in files if file.name[0] != "_"} == {"onnx_backend.py", "py.typed"}


def test_errors_have_one_base() -> None:
    assert [getattr(pumice, name).__bases__ for name in ERRORS] == [(pumice.Error,)] * len(ERRORS)


def test_commands_and_their_options() -> None:
    def describe(option) -> str:
        if option.param_type_name == "argument":
            return option.metavar
        return "/".join(option.opts) + (f"={option.default}" if option.default else "")

    program = typer.main.get_command(app)
    assert program.params == []
    found = {name: sorted(map(describe, each.params)) for name, each in program.commands.items()}
    assert found == {name: sorted(options.split()) for name, options in COMMANDS.items()}


def test_environment_variables() -> None:
    """The runtime's own, PUMICE_TOKEN and PUMICE_VALIDATE, are tested with it."""
    files = [*(ROOT / "python/pumice").rglob("*.py"), ROOT / "python/pumice/_mesa/unpack-debian"]
    found = {name for file in files for name in re.findall(r"PUMICE_\w+", file.read_text())}
    assert found == {"PUMICE_SERVER", "PUMICE_AARCH64_RUN", "PUMICE_DEBIAN_MIRROR"}


def test_the_keys_of_saved_profiles(objects: dict[str, object], tmp_path: Path) -> None:
    for name in "profile.csv", "profile.json":
        objects["profile"].save(tmp_path / name)
    with (tmp_path / "profile.csv").open(newline="") as file:
        assert next(csv.reader(file)) == COLUMNS.split()
    events = json.loads((tmp_path / "profile.json").read_text())["traceEvents"]
    run, dispatch, *_ = (event["args"] for event in events if event["ph"] == "X")
    assert (list(run), list(dispatch)) == (["clock"], COLUMNS.split())
