"""The model of an Adreno's time in bench/adreno_model, and the report that checks it on a phone."""

import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import pumice
from adreno import plan_of
from adreno_model.costs import GPU, SETTINGS, USUAL, Cost, find_costs, milliseconds
from adreno_model.machine_code import Issued, compile_kernels, read_assembly
from adreno_model.plan import UnmodelledError
from adreno_time import model_module
from graphs import Graph, normal, parse, weight
from programs import ROOT, output_of
from pumice import Dim, _mesa
from servers import Server


def convolution(outputs: int) -> pumice.Module:
    graph = Graph(
        "y = Conv<pads=[1,1,1,1]>(x, w)", x=normal(1, 64, 7, 7), w=weight(outputs, 64, 3, 3)
    )
    return pumice.compile(graph.model, GPU, precision="fp16")


def test_an_instruction_counts_as_often_as_it_is_issued() -> None:
    lines, loops = read_assembly("""
        mov.u32u32 r0.x, 0
        shpe
        l1:
        (nop2) add.u r1.x, r0.x, 1
        l2:
        isam.base0 (f32)(xyzw)r2.x, r1.x, s#0, t#0
        (sy)(rpt3)mad.f32 r4.x, r2.x, (r)r3.x, (r)r4.x
        jump #l2
        br p0.y, #l1
        stib.b r4.x, r1.x, 0
        end
        nop
    """)
    assert lines.slots.tolist() == [0, 0, 3, 1, 4, 1, 1, 1, 1]
    assert [each.argmax() for each in (lines.fetches, lines.waits, lines.stores)] == [3, 4, 7]
    assert loops == [range(2, 7), range(3, 6)]


def test_the_slowest_limit_decides() -> None:
    issued = Issued(*np.array([[1000.0], [10], [20], [1]]))
    one = Cost("kernel", times=2, traffic=0, waves=1, resident=8, issued=issued)
    assert one.seconds() == pytest.approx(2 * ((1000 + 20 * 150) / 903e6 + 5e-6))
    many = replace(one, times=1, waves=10_000)
    assert many.seconds() == pytest.approx(1000 * 640_000 / (1536 * 903e6 * 0.65) + 5e-6)
    assert Cost("copy", times=1, traffic=55e6).seconds() == pytest.approx(1e-3 + 5e-6)
    assert len({milliseconds([one, many], each) for each in SETTINGS.values()}) == len(SETTINGS)


def test_the_counts_agree_with_mesa_and_with_the_layer() -> None:
    with plan_of(convolution(62)) as plan:
        for each in compile_kernels(plan, GPU):
            assert read_assembly(each.assembly)[0].slots.sum() == each.figures["Instruction Count"]
        (cost,) = (each for each in find_costs(plan) if "conv" in each.name)
    work = 7 * 7 * 62 * 64 * 3 * 3
    assert work < cost.total("slots") < 3 * work
    assert work / 16 < cost.total("fetches") < work / 4


def test_only_new_kernels_are_compiled(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """The two modules share their first kernel, which copies the input."""
    compiled = []
    take_statistics = _mesa.take_statistics

    def observe(*arguments, **options):
        compiled.append(take_statistics(*arguments, **options))
        return compiled[-1]

    monkeypatch.setattr("adreno_model.machine_code.cache_folder", lambda: tmp_path)
    monkeypatch.setattr(_mesa, "take_statistics", observe)
    second = convolution(8)
    for module in convolution(4), second, second:
        with plan_of(module) as plan:
            figures = [each.figures for each in compile_kernels(plan, GPU)]
    assert figures == [each.figures for each in take_statistics(second, GPU)]
    first_sizes = [each[0].summary["Instructions"] for each in compiled]
    assert len(compiled) == 2
    assert first_sizes[1] < first_sizes[0]


def test_work_follows_the_sizes_of_the_run() -> None:
    model = parse("main(float[64,K] a, float[K,64] b) => (float[64,64] y) { y = MatMul(a, b) }")
    with plan_of(pumice.compile(model, GPU, shapes={"K": Dim("K", max=4096)})) as plan:
        half, whole = (
            sum(each.total("fetches") for each in find_costs(plan, sizes))
            for sizes in ({"K": 2048}, {})
        )
        assert whole == pytest.approx(2 * half, rel=0.05)
        with pytest.raises(UnmodelledError, match="no open size 'L'"):
            find_costs(plan, {"L": 1})
        with pytest.raises(UnmodelledError, match="'K' cannot be 4097"):
            find_costs(plan, {"K": 4097})


def test_sizes_and_loops_that_depend_on_data_count_at_their_bounds() -> None:
    def time(boxes: int) -> float:
        graph = Graph(
            "kept = NonMaxSuppression(boxes, scores, most, overlap)  y = NonZero(kept)",
            boxes=normal(1, boxes, 4),
            scores=normal(1, 2, boxes),
            most=[boxes],
            overlap=0.5,
        )
        return milliseconds(model_module(pumice.compile(graph.model, GPU)))

    assert USUAL.dispatch_seconds * 1e3 < time(20) < time(200)


def test_the_report_has_measured_and_modelled_figures(tmp_path: Path) -> None:
    command = [sys.executable, ROOT / "bench/adreno_report.py", "-o", tmp_path / "report.md"]
    command += ["--operators", "signals", "--networks", "tiny", "--duration", "0"]
    with Server() as server:
        output_of(*command, "--device", server.address)
    report = (tmp_path / "report.md").read_text()
    number = r" [\d,]+\.\d+ \|"
    for constant in "fp32", "fp16", "int8", "Fetches", "Bandwidth", "Dispatch":
        assert re.search(rf"^\| {constant}, [^|]+\|{number * 2}$", report, re.M), constant
    assert re.search(r"^\| signals \| [1-9]\d* \| 0 \|$", report, re.M)
    assert re.search(rf"^\| tiny \| fp16 \| 0\.\d+% \|{number * 4}$", report, re.M)
    assert server.token not in report
