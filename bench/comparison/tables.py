"""The results as Markdown tables. A column without figures is left out."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .cases import SECTIONS, Case
from .module_cases import LAYERS, Layer
from .results import Results

LABELS = {
    "tuned": "Tuned",
    "native": "Untuned",
    "portable": "Portable",
    "torch.compile": "torch.compile + CUDA graph",
    "cuda-graph": "CUDA graph",
    "eager": "PyTorch eager",
    "ncnn": "ncnn",
    "webgpu-fp16": "WebGPU fp16",
    "webgpu-fp32": "WebGPU fp32",
}
OURS = ["tuned", "native", "portable"]
PYTORCH = ["torch.compile", "cuda-graph", "eager"]
VULKAN_PEERS = ["ncnn", "webgpu-fp16", "webgpu-fp32"]

Figure = Callable[[Case], float | str | None]


@dataclass(frozen=True)
class Column:
    heading: str
    figure: Figure
    style: str = ".3f"
    has_mean: bool = False


def tabulate(results: Results) -> str:
    def of(engine: str, figure: str) -> Figure:
        return lambda case: results.get(case.name, engine, figure)

    def each(engines: Sequence[str], figure: str, style: str = ".3f") -> list[Column]:
        return [Column(LABELS[engine], of(engine, figure), style) for engine in engines]

    def ratios(figure: str, *pairs: tuple[str, str]) -> list[Column]:
        return [
            Column(f"{LABELS[a]} / {LABELS[b]}", _divide(of(a, figure), of(b, figure)), ".2f", True)
            for a, b in pairs
        ]

    def rate(engine: str, amount: str, unit: float) -> Figure:
        return _divide(lambda case: getattr(case, amount) / unit, of(engine, "device_ms"))

    best = "tuned" if any(row.engine == "tuned" for row in results.rows) else "native"
    on_device = each(OURS + PYTORCH, "host_ms")
    dispatches = Column("Dispatches", of("native", "dispatches"), "d")
    kernels = {"tuned": "Tuned", "native": "Untuned", "eager": "PyTorch"}
    copy = SECTIONS["bandwidth"][0]
    ceiling = max(rate(engine, "bytes", 1e6)(copy) or 0 for engine in kernels) or None
    to_compiled = ("tuned", "torch.compile"), ("native", "torch.compile")
    to_graphs = ("tuned", "cuda-graph"), ("native", "cuda-graph")

    def fastest_graph(case: Case) -> float | None:
        times = (of(engine, "host_ms")(case) for engine in ("torch.compile", "cuda-graph"))
        return min(filter(None, times), default=None)

    def to_fastest(engine: str) -> Column:
        ratio = _divide(of(engine, "host_ms"), fastest_graph)
        return Column(f"{LABELS[engine]} / faster graph", ratio, ".2f", True)

    parts = [
        "\n".join(dict.fromkeys(f"- {row.runs_on}" for row in results.rows if row.runs_on)),
        _table(
            "Batch 1, inputs on the device, ms",
            SECTIONS["networks"],
            on_device
            + ratios("host_ms", *to_compiled, ("native", "tuned"))
            + [to_fastest("native")],
        ),
        _table(
            "Batch 1, host to host, ms",
            SECTIONS["networks"],
            each(OURS + VULKAN_PEERS, "round_trip_ms")
            + ratios("round_trip_ms", *((peer, best) for peer in VULKAN_PEERS)),
        ),
        _table(
            "Dispatches and tuning",
            SECTIONS["networks"],
            [dispatches, Column("Tuning, s", of("tuned", "tuning_s"), ".0f")],
        ),
        _table(
            "Other networks at batch 1, inputs on the device, ms",
            SECTIONS["others"],
            on_device + ratios("host_ms", *to_compiled, *to_graphs),
        ),
        *(
            _table(
                f"{title} at batch 1, inputs on the device, ms",
                SECTIONS[section],
                [*on_device, to_fastest("native"), dispatches],
            )
            for section, title in (("wide", "Wider networks"), ("held-out", "Held-out networks"))
        ),
        _table("Single layers, µs", LAYERS, [*_layer_columns(results), dispatches]),
        _table(
            "Batch 32, inputs on the device, ms",
            SECTIONS["batches"],
            on_device + ratios("host_ms", *to_graphs),
        ),
        _table(
            "Matrix products, M x N x K, by the device's clock",
            SECTIONS["products"],
            [
                Column(f"{label}, µs", _divide(of(engine, "device_ms"), lambda _: 1e-3), ".1f")
                for engine, label in kernels.items()
            ]
            + [
                Column(f"{label}, TFLOP/s", rate(engine, "operations", 1e9), ".3g")
                for engine, label in kernels.items()
            ],
        ),
        _table(
            "Tensors of 256 MiB, read and written, by the device's clock",
            SECTIONS["bandwidth"],
            [Column(f"{name}, GB/s", rate(e, "bytes", 1e6), ".0f") for e, name in kernels.items()]
            + [
                Column(
                    f"{kernels[engine]} / fastest copy",
                    _divide(rate(engine, "bytes", 1e6), lambda _: ceiling),
                    ".0%",
                )
                for engine in ("tuned", "native")
            ]
            + [dispatches],
        ),
        _table(
            "Relative L2 error against ONNX Runtime",
            [*SECTIONS["networks"], *SECTIONS["others"], *SECTIONS["batches"]],
            each(list(LABELS), "error", ".1e"),
        ),
        _table(
            "Relative L2 error against PyTorch in fp32",
            [*SECTIONS["wide"], *SECTIONS["held-out"], *LAYERS],
            each(list(LABELS), "error", ".1e"),
        ),
        results.decode_tables.strip(),
    ]
    if failures := [row for row in results.rows if row.failure]:
        lines = (f"- {row.case}, {row.engine}: {row.failure}" for row in failures)
        parts.append("### Failures\n\n" + "\n".join(lines))
    return "\n\n".join(filter(None, parts)) + "\n"


def _layer_columns(results: Results) -> list[Column]:
    """A goal that is a rate goes by the device's clock, and a multiple by the host's."""

    def time(engine: str, figure: str = "") -> Figure:
        def microseconds(layer: Layer) -> float | None:
            clock = figure or ("host_ms" if layer.goal.factor else "device_ms")
            ms = results.get(layer.name, engine, clock)
            rest = results.get(layer.surroundings.name, engine, clock) if layer.surroundings else 0
            return None if ms is None or rest is None else 1000 * max(ms - rest, 0)

        return microseconds

    ours, theirs = time("native"), time("cuda-graph")

    def allowed(layer: Layer) -> float | None:
        return None if ours(layer) is None else layer.allowed_us(theirs(layer))

    def rate(layer: Layer) -> str | None:
        if not ours(layer) or layer.goal.factor:
            return None
        if layer.bytes:
            return f"{layer.bytes / ours(layer) / 1e3:.0f} GB/s"
        return f"{layer.operations / ours(layer) / 1e6:.3g} TFLOP/s"

    def verdict(layer: Layer) -> str | None:
        if allowed(layer):
            return "yes" if ours(layer) <= allowed(layer) else "no"
        rows = (row for row in results.rows if (row.case, row.engine) == (layer.name, "native"))
        return next(("no" if row.failure else "unknown" for row in rows), None)

    return [
        Column("Untuned", ours, ".1f"),
        Column("CUDA graph", theirs, ".1f"),
        Column("Ratio", _divide(ours, theirs), ".2f"),
        Column("Rate", rate, ""),
        Column("Goal", lambda layer: verdict(layer) and str(layer.goal), ""),
        Column("Allowed", allowed, ".1f"),
        Column("Holds", verdict, ""),
        Column("Untuned, by the device", time("native", "device_ms"), ".1f"),
        Column("CUDA graph, by the device", time("cuda-graph", "device_ms"), ".1f"),
    ]


def _divide(above: Figure, below: Figure) -> Figure:
    return lambda case: above(case) / below(case) if above(case) and below(case) else None


def _table(title: str, cases: Sequence[Case], columns: Sequence[Column]) -> str:
    cases = [case for case in cases if any(each.figure(case) is not None for each in columns)]
    columns = [each for each in columns if any(each.figure(case) is not None for case in cases)]
    if not cases:
        return ""
    rows = [["", *(each.heading for each in columns)], ["---", *["--:"] * len(columns)]]
    rows += [[case.title, *(_cell(each, each.figure(case)) for each in columns)] for case in cases]
    if len(cases) > 1 and any(each.has_mean for each in columns):
        rows.append(["Geometric mean", *(_mean(each, cases) for each in columns)])
    return f"### {title}\n\n" + "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(column: Column, value: float | str | None) -> str:
    return "" if value is None else format(value, column.style)


def _mean(column: Column, cases: Sequence[Case]) -> str:
    if not column.has_mean:
        return ""
    values = [value for case in cases if (value := column.figure(case))]
    note = f" (of {len(values)})" * (len(values) < len(cases))
    return _cell(column, statistics.geometric_mean(values)) + note
