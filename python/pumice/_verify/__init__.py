"""Checks that a device computes each of a model's dispatches as the CPU does, every time."""

import json
from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any

from .. import _device
from .._arrays import Arrays
from .._compile import Source, compile, export_once
from .._errors import BadInputError
from .._feeds import as_arrays, random_feeds
from .._images import expand_frames, find_images
from .._model import Feeds, Model
from .._module import Module
from .._options import resolve_target
from .._target import Target
from .accuracy import measure_distances, measure_quantization, run_in_fp32
from .comparing import Mismatch, find_change, find_error
from .probes import Probe, find_probes
from .reference import Reference, changed, tolerance_for
from .result import Difference, Kind, Verification

_Finding = tuple[Probe, Kind, Mismatch]


def verify(
    model: Source,
    device: _device.Device | str = "vulkan",
    *,
    target: str | Target | None = None,
    feeds: Feeds | None = None,
    repeats: int = 5,
    **options: Any,
) -> Verification:
    """Compares each dispatch with the CPU. The result is true if none differs, and prints why not.

    It also says how far each output is from the model's in fp32, and from PyTorch's for a module.

    Args:
        model: Whatever `compile` takes.
        device: A `Device`, or the spec of one.
        target: What to compile for. By default, all that the device offers.
        feeds: The inputs. By default they are random.
        repeats: How many runs must agree bit for bit.
        options: For `compile`.
    """
    if isinstance(model, Module):
        raise BadInputError("a compiled module cannot be verified\n  give the model in its place")
    if not isinstance(repeats, Integral) or repeats < 1:
        raise BadInputError(f"cannot run a model {repeats!r} times\n  give 1 or more repeats")
    device = _device.device(device) if isinstance(device, str) else device
    target = device.target if target is None else Target(resolve_target(target))

    original, examples = model, options.get("example_inputs")
    model, options = export_once(model, options)
    plain = compile(model, target, **options)
    # A desktop GPU takes the portable target's second plan, so that is the one to compare.
    if len(plain._handle.plans) > 1 and json.loads(device.target.to_json())["family"] == "Desktop":
        target = changed(target, family="Desktop")
        plain = compile(model, target, **options)
    feeds = random_feeds(plain, {}) if feeds is None else feeds
    images = find_images(plain.inputs)
    feeds = expand_frames(feeds, images) if images else feeds
    plain_probes = find_probes(plain, len(plain.outputs))
    outputs, changes_in_outputs = _repeat(device.load(plain), feeds, repeats, plain_probes)

    arrays = as_arrays(feeds)
    exact = run_in_fp32(model, arrays, options)
    rounding = measure_quantization(model, arrays, options, exact)
    distances = {"the model in fp32": measure_distances(outputs, exact)}
    # PyTorch's module takes no camera frames.
    if examples is not None and not images:
        from .._frontends.torch.eager import run  # It imports PyTorch.

        values = options.get("values") or {}
        eager = run(original, examples, model, arrays, options["shapes"], values)
        # PyTorch does not give the inner tensors that `outputs=` may name.
        if shared := {name: array for name, array in outputs.items() if name in eager}:
            distances["PyTorch"] = measure_distances(shared, eager)

    options = options | {"_expose": True, "_dump_ir": None}
    exposed = compile(model, target, **options)
    probes = find_probes(exposed, len(plain.outputs))
    results, changes = _repeat(device.load(exposed), feeds, repeats, probes)

    halves = options.get("precision") == "fp16"
    options["tuning"] = None
    # The CPU keeps the target's limits, which decide what is fused into a dispatch.
    reference = compile(model, changed(target, backend="LLVM"), **options)
    errors = Reference(reference, arrays, results, halves).find_errors(probes)

    wrong: list[_Finding] = [(probe, "wrong", found) for probe, found in errors.items()]
    differences = _one_for_each_dispatch(changes + wrong)
    if not changes:
        # Without the copies, memory is reused and dispatches overlap in other ways.
        late = changes_in_outputs or _compare_outputs(outputs, results, plain_probes, halves)
        differences += _one_for_each_dispatch(late)
    # The plain module may have fewer dispatches, since it stores concatenations in place.
    copied = [probe.position for probe in probes if probe.output not in outputs]
    compared = len(set(copied))
    skipped = len(exposed._handle.plans[0].dispatches) - len(copied) - compared
    return Verification(device.name, compared, skipped, repeats, differences, rounding, distances)


def _repeat(
    model: Model, feeds: Feeds, repeats: int, probes: list[Probe]
) -> tuple[Arrays, list[_Finding]]:
    """The first run's results, and the first that changes in each later run: others follow it."""
    first = model.run(feeds)
    changes: list[_Finding] = []
    for _ in range(1, repeats):
        model.reset()
        model.seed(0)
        again = model.run(feeds)
        for probe in probes:
            if change := find_change(again[probe.output], first[probe.output]):
                changes.append((probe, "flaky", change))
                break
    return first, changes


def _compare_outputs(
    outputs: Arrays, results: Arrays, probes: list[Probe], halves: bool
) -> Iterator[_Finding]:
    for probe in probes:
        actual, expected = outputs[probe.output], results[probe.output]
        tolerance = tolerance_for(probe.types, halves)
        if found := find_error(actual, [expected], probe.storage, tolerance):
            yield probe, "disturbed", found


def _one_for_each_dispatch(findings: Iterable[_Finding]) -> list[Difference]:
    first: dict[int, Difference] = {}
    for probe, kind, found in findings:
        difference = Difference(kind, probe.kernel, probe.nodes, found.error, found.details)
        first.setdefault(probe.position, difference)
    return [first[position] for position in sorted(first)]
