"""Models the time of one run on an Adreno 750. It is not a measurement.

python bench/adreno_time.py resnet50 --accumulate fp16
python bench/adreno_time.py model.onnx
python bench/adreno_time.py llama.pumice --size seq=1 --past 512
python bench/adreno_time.py --table

docs/internals/adreno.md gives the method, and has the table.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pumice
import random_llama
from adreno import NETWORKS, compile_network, plan_of, print_table
from adreno_model.costs import GPU, SETTINGS, Cost, find_costs, milliseconds
from adreno_model.plan import Plan, UnmodelledError
from networks import RANDOM


def model_module(module: pumice.Module) -> list[Cost]:
    with plan_of(module) as plan:
        return find_costs(plan)


def model_source(source: str, sums: str, sizes: dict[str, int], past: int) -> list[Cost]:
    if source in (*RANDOM, *NETWORKS):
        return model_module(compile_network(source, GPU, sums))
    if not Path(source).is_file():
        raise UnmodelledError(
            f"'{source}' is neither a file nor a known network\n"
            f"  choose from {', '.join(sorted({*RANDOM, *NETWORKS}))}"
        )
    if source.endswith(".pumice"):
        return find_costs(Plan(Path(source)), sizes, past)
    return model_module(
        pumice.compile(source, GPU, precision="fp16", accumulate=sums, shapes=sizes or None)
    )


def print_costs(costs: list[Cost], top: int) -> None:
    rows: list[list[object]] = [
        [each.name, each.times, round(each.seconds() * 1e6), each.waves]
        + [round(seconds * 1e6) for seconds in each.limits().values()]
        for each in sorted(costs, key=Cost.seconds, reverse=True)[:top]
    ]
    print_table(["kernel", "times", "µs in all", "waves", *costs[0].limits()], rows)
    traffic = sum(each.traffic * each.times for each in costs)
    print(f"{sum(each.times for each in costs)} dispatches, {traffic / 1e6:.0f} MB")
    first, *others = (f"{milliseconds(costs, each):.2f} {name}" for name, each in SETTINGS.items())
    print(*others, f"{first} modelled on an Adreno 750", sep="\n")


def list_cases(folder: Path) -> Iterator[tuple[str, list[Cost], int]]:
    """Yields each row's name, its costs, and its tokens if it is a decoder's."""
    import quantization

    yield "ResNet-50, fp16", model_module(compile_network("resnet50", GPU)), 0
    yield "The same with fp16 sums", model_module(compile_network("resnet50", GPU, "fp16")), 0
    path = folder / "model.onnx"
    quantization.quantize_with_onnx_runtime(RANDOM["resnet50"], "qdq", path)
    yield "ResNet-50, int8 QDQ", model_module(pumice.compile(path, GPU, precision="fp16")), 0
    yield "MobileNetV2", model_module(compile_network("mobilenet_v2", GPU)), 0
    yield "ViT-B/16", model_module(compile_network("vit_b_16", GPU)), 0

    sizes = random_llama.LLAMA_1B
    random_llama.write(path, sizes, logits=False)
    with plan_of(random_llama.compile(path, sizes, GPU)) as plan:
        yield f"Llama-1B int4, prompt of {sizes.prompt}", find_costs(plan), sizes.prompt
        decoding = find_costs(plan, {"seq": 1}, past=1000)
    rounding = pumice.Quantize(4, activations="int8")
    module = pumice.compile(path, GPU, quantize=rounding, **random_llama.options(sizes))
    yield "The same with int8 activations", model_module(module), sizes.prompt
    yield "The same model decoding, after 1,000 tokens", decoding, 1


def print_manual_table() -> None:
    print(f"| Modelled for `{GPU}` | Dispatches |", " | ".join(SETTINGS), "| Tokens/s |")
    print("|---" * (len(SETTINGS) + 3) + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name, costs, tokens in list_cases(Path(folder)):
            times = [milliseconds(costs, each) for each in SETTINGS.values()]
            cells = [name, sum(each.times for each in costs)]
            cells += [f"{each:.0f}" if each >= 100 else f"{each:#.3g}" for each in times]
            cells.append(f"{tokens / times[0] * 1e3:,.0f}" if tokens else "")
            print("|", " | ".join(map(str, cells)), "|", flush=True)


def parse_size(text: str) -> tuple[str, int]:
    name, _, value = text.partition("=")
    return name, int(value)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("source", nargs="?", help="a module, a model's file or a network's name")
    what.add_argument("--table", action="store_true", help="print the manual's table")
    parser.add_argument("--accumulate", choices=["fp32", "fp16"], default="fp32")
    parser.add_argument("--size", type=parse_size, action="append", default=[], metavar="NAME=N")
    parser.add_argument("--past", type=int, default=0, help="the rows that the caches hold")
    parser.add_argument("--top", type=int, default=12, help="how many kernels to list")
    arguments = parser.parse_args()
    if arguments.table:
        print_manual_table()
        return
    sizes = dict(arguments.size)
    costs = model_source(arguments.source, arguments.accumulate, sizes, arguments.past)
    if not costs:
        raise UnmodelledError("the run has no dispatch")
    print_costs(costs, arguments.top)


if __name__ == "__main__":
    try:
        main()
    except (pumice.Error, UnmodelledError) as error:
        sys.exit(f"error: {error}")
