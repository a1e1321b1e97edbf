"""A profile's HTML page, in headless Chromium."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pytest

import pumice
from browser import Browser, launch
from graphs import Graph, normal
from matching import Variant
from pumice._measurements import Operand, Profile, Row

MARKUP = '</script><img src="stolen.png" onerror="document.title=1"><!--<script>&amp; $data'


def row(kernel: str, device_us: float, operations: int, traffic: int) -> Row:
    tensor = Operand((1, 8), "global.texture", "float16")
    share = device_us / 200
    return Row(kernel, [kernel], "", [], [tensor], 1, device_us, share, operations, traffic)


# Times whose order as text is not their order as numbers.
KNOWN = Profile(
    [
        row("conv_0", 20, 8_000_000, 100_000),
        row("matmul_1", 100, 10_000_000, 1_000_000),
        row("copy_2", 80, 0, 4_000_000),
    ],
    run_us=150,
    _device_name="A GPU",
    _clock="device",
)


@pytest.fixture(scope="module")
def browser(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Browser]:
    with launch(tmp_path_factory.mktemp("chromium")) as browser:
        yield browser


@pytest.fixture
def show(browser: Browser, tmp_path: Path):
    """Opens a profile's page. At the end, it must have asked for nothing and logged nothing."""
    page = tmp_path / "profile.html"

    def show(profile: Profile) -> Browser:
        profile.save(page)
        browser.open(page)
        return browser

    yield show
    assert browser.complaints == []
    assert browser.requests == [page.as_uri()]


def test_a_real_profile_is_drawn(show, model: pumice.Model) -> None:
    profile = model.profile(warm_up_s=0, duration_s=0)
    page = show(profile)
    assert page.each("h1") == [profile._device_name]
    assert page.each("td.kernel") == [row.kernel for row in profile.rows]
    assert page.each("td.nodes div") == [node for row in profile.rows for node in row.nodes]
    assert len(page.each("#timeline .mark")) == len(profile.rows)
    assert len(page.each("#roofline .mark")) == sum(row._operations > 0 for row in profile.rows)


def test_the_timeline_is_to_scale(show) -> None:
    page = show(KNOWN)
    [whole] = page.each("#timeline", "e.width.baseVal.value")
    widths = page.each("#timeline rect", "e.getBBox().width")
    assert [200 * width / whole for width in widths] == pytest.approx([150, 20, 100, 80], rel=1e-3)
    page.click("#zoom")
    assert page.each("#timeline", "e.width.baseVal.value")[0] > 2 * whole


def test_the_roofs_are_the_best_rates_observed(show) -> None:
    page = show(KNOWN)
    labels = page.each("#roofline .strong")
    assert labels == ["Best observed: 50 GB/s", "Best observed: 400 GFLOP/s"]
    [roof] = page.each("#roofline .roof", "e.getBBox().y")
    matmul, conv = page.each("#roofline .mark", "[e.cx.baseVal.value, e.cy.baseVal.value]")
    assert conv[1] == pytest.approx(roof, abs=0.01)
    assert matmul[0] < conv[0]
    assert matmul[1] > conv[1]
    assert page.each("#unplotted")[0].endswith("1 of 3.")


def test_the_table_sorts_and_filters(show) -> None:
    page = show(KNOWN)
    page.click("th:nth-child(3) button")
    assert page.each("td.kernel") == ["matmul_1", "copy_2", "conv_0"]
    page.click("th:nth-child(3) button")
    assert page.each("td.kernel") == ["conv_0", "copy_2", "matmul_1"]
    page.click("#filter")
    page.call("Input.insertText", text="MatMul")
    assert page.each("tr:not([hidden]) .kernel") == ["matmul_1"]


def test_a_mark_leads_to_its_row(show) -> None:
    page = show(KNOWN)
    page.click("#roofline .mark")
    assert page.each("tr.chosen .kernel") == ["matmul_1"]


def test_the_page_follows_the_colour_scheme(show) -> None:
    page = show(KNOWN)

    def is_dark(scheme: str) -> bool:
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        page.call("Emulation.setEmulatedMedia", features=features)
        [colour] = page.each("body", r"getComputedStyle(e).backgroundColor.match(/\d+/g)")
        return max(map(int, colour)) < 128

    assert is_dark("dark")
    assert not is_dark("light")


def test_markup_in_a_name_stays_text(show) -> None:
    model = Graph("y = Relu(x)", x=normal(4)).model
    model.graph.node[0].name = MARKUP
    profile = Variant().load(model).profile(warm_up_s=0, duration_s=0)
    rows = [replace(profile.rows[0], kernel=MARKUP, schedule=MARKUP)]
    page = show(replace(profile, _device_name=MARKUP, rows=rows))
    page.click("#timeline .mark")
    for place in ["h1", "td.nodes", "td.kernel", "td.schedule", "#tooltip p"]:
        assert page.each(place) == [MARKUP]
    assert page.each("img") == []


@pytest.mark.parametrize("rows", [[], [row("copy_0", 0, 0, 0)]], ids=["no rows", "no time"])
def test_a_profile_of_nothing(show, rows: list[Row]) -> None:
    page = show(replace(KNOWN, rows=rows, run_us=0))
    assert len(page.each("#rows tr")) == len(rows)
    assert "NaN" not in page.evaluate("document.body.innerText")
