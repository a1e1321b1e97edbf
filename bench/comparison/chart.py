"""The times at batch 1 as an SVG bar chart, with the inputs on the device and host to host."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .cases import SECTIONS
from .results import Results
from .tables import LABELS, VULKAN_PEERS

_PANELS = [
    ("Inputs on the device, ms", "host_ms", ["tuned", "native", "torch.compile", "cuda-graph"]),
    ("Host to host, ms", "round_trip_ms", ["tuned", "native", *VULKAN_PEERS]),
]
_COLOURS = {
    "tuned": "#08519c",
    "native": "#6baed6",
    "torch.compile": "#d94801",
    "cuda-graph": "#fdae6b",
    "ncnn": "#41ab5d",
    "webgpu-fp16": "#6a51a3",
    "webgpu-fp32": "#bcbddc",
}
# In pixels.
_NAMES, _PANEL, _LONGEST_BAR, _BAR, _GAP, _TOP = 120, 380, 320, 12, 14, 52


def draw(results: Results) -> str:
    cases = [c for c in SECTIONS["networks"] if any(row.case == c.name for row in results.rows)]
    panels = [
        (title, figure, [e for e in engines if any(results.get(c.name, e, figure) for c in cases)])
        for title, figure, engines in _PANELS
    ]
    group = _BAR * max(len(engines) for *_, engines in panels) + _GAP
    bottom = _TOP + group * len(cases)
    width, height = _NAMES + _PANEL * len(panels), bottom + 16 * (group // _BAR)
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {width} {height}")
    svg.attrib |= {"width": str(width), "font-family": "sans-serif", "font-size": "12"}

    def add(tag: str, text: str | None = None, **attributes: float | str) -> None:
        named = {key.replace("_", "-"): str(value) for key, value in attributes.items()}
        SubElement(svg, tag, named).text = text

    add("rect", width=width, height=height, fill="white")
    machine = next((row.runs_on for row in results.rows if row.runs_on.startswith("Pumice")), "")
    add("text", f"{machine}: fp16, batch 1. Shorter is faster.", x=8, y=18, font_size=14)
    for at, case in enumerate(cases):
        add("text", case.title, x=8, y=_TOP + group * at + _BAR)
    for number, (title, figure, engines) in enumerate(panels):
        left = _NAMES + _PANEL * number
        add("text", title, x=left, y=_TOP - 10, font_weight="bold")
        times = [[results.get(c.name, e, figure) or 0 for c in cases] for e in engines]
        longest = max(map(max, times), default=1)
        for place, engine in enumerate(engines):
            label = f"Pumice, {LABELS[engine].lower()}" if engine in ("tuned", "native") else ""
            add("rect", x=left, y=bottom + 16 * place, width=10, height=10, fill=_COLOURS[engine])
            add("text", label or LABELS[engine], x=left + 16, y=bottom + 16 * place + 10)
            for at, time in filter(lambda each: each[1], enumerate(times[place])):
                top, length = _TOP + group * at + _BAR * place, round(_LONGEST_BAR * time / longest)
                add("rect", x=left, y=top, width=length, height=_BAR - 1, fill=_COLOURS[engine])
                add("text", f"{time:.3g}", x=left + length + 4, y=top + 9, font_size=10)
    indent(svg)
    return tostring(svg, encoding="unicode") + "\n"
