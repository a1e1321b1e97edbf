// Draws the page from its data. Names come from the model, so no string is ever parsed as markup.

const byId = (id) => document.getElementById(id);
const profile = JSON.parse(byId("profile").textContent);
const rows = profile.rows.map((row, index) => ({ ...row, index }));

// ---- Elements and numbers

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("timeline").namespaceURI, tag), attributes, children);
const lines = (texts, kind = "") => texts.map((text) => html("div", { class: kind }, text));

const total = (items, field) => items.reduce((sum, item) => sum + item[field], 0);
const most = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);

const rounded = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
const percent = (share) => `${(share * 100).toFixed(1)}%`;
const rate = (value) => (value ? rounded(value) : "–");

/** Each unit is a thousand times the one before. */
function inUnits(value, units) {
  const step = Math.max(0, Math.min(Math.floor(Math.log10(value) / 3), units.length - 1));
  return `${rounded(value / 1000 ** step)} ${units[step]}`;
}

const time = (us) => inUnits(us, ["µs", "ms", "s"]);

// ---- Colours: a kernel's kind is the first word of its name

const COLOURS = 5;
const kindOf = (row) => row.kernel.split("_")[0];
const shares = new Map();
for (const row of rows) shares.set(kindOf(row), (shares.get(kindOf(row)) ?? 0) + row.share);
const kinds = [...shares.keys()].sort((a, b) => shares.get(b) - shares.get(a)).slice(0, COLOURS);
const rankOf = (row) => (kinds.includes(kindOf(row)) ? kinds.indexOf(kindOf(row)) : COLOURS);

function drawSummary() {
  document.title += `: ${profile.device_name}`;
  byId("device").textContent = profile.device_name;
  byId("clock").textContent = profile.clock;
  const totals = {
    "A real run": time(profile.run_us),
    "Sum of the dispatches": time(profile.sum_us),
    Dispatches: total(rows, "count").toLocaleString("en"),
    Arithmetic: inUnits(total(rows, "operations"), ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"]),
    "Least traffic": inUnits(total(rows, "bytes"), ["B", "kB", "MB", "GB", "TB"]),
  };
  for (const [name, value] of Object.entries(totals))
    byId("totals").append(html("div", {}, html("dt", {}, name), html("dd", {}, value)));
  for (const [rank, kind] of [...kinds, "others"].entries()) {
    const members = rows.filter((row) => rankOf(row) === rank);
    const label = `${kind} ${percent(total(members, "share"))}`;
    if (members.length) byId("legend").append(html("li", { class: `kind-${rank}` }, label));
  }
}

// ---- Marks: each dispatch in a plot has a tooltip, and links to its row

function showTooltip(row, event) {
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(
    html("b", {}, `${row.index}  ${row.kernel}`),
    ...lines([
      `${time(row.device_us)}, ${percent(row.share)}`,
      `${rate(row.gflop_per_s)} GFLOP/s, ${rate(row.gb_per_s)} GB/s`,
      ...row.outputs,
    ]),
    html("p", { class: "note" }, row.nodes.join(", ")),
  );
  tooltip.hidden = false;
  const place = (at, size, room) => `${Math.max(0, Math.min(at + 14, room - size - 20))}px`;
  tooltip.style.left = place(event.clientX, tooltip.offsetWidth, innerWidth);
  tooltip.style.top = place(event.clientY, tooltip.offsetHeight, innerHeight);
}

function choose(row) {
  for (const element of document.querySelectorAll("[data-index]"))
    element.classList.toggle("chosen", element.dataset.index === String(row.index));
}

function mark(tag, row, attributes) {
  const identity = { class: `mark kind-${rankOf(row)}`, "data-index": row.index };
  const element = svg(tag, { ...identity, ...attributes });
  element.onpointermove = (event) => showTooltip(row, event);
  element.onpointerleave = () => (byId("tooltip").hidden = true);
  element.onclick = () => {
    choose(row);
    row.element.scrollIntoView({ block: "center", behavior: "smooth" });
  };
  return element;
}

/** Empties a plot, and gives it a size in pixels. */
function clear(id, width, height) {
  byId(id).replaceChildren();
  return fill(byId(id), { width, height }, []);
}

// ---- Timeline

/** The first of 1, 2, 5, 10, 20... times a power of ten that is at least `step`. */
function roundUp(step) {
  const power = 10 ** Math.floor(Math.log10(step));
  return [1, 2, 5, 10].map((factor) => factor * power).find((round) => round >= step);
}

function drawTimeline() {
  const [letterWidth, tickSpacing] = [7.5, 90];
  const width = byId("timeline").parentElement.clientWidth * 2 ** byId("zoom").value;
  const plot = clear("timeline", width, 136);
  const span = Math.max(profile.run_us, profile.sum_us) || 1;
  const x = (us) => (us / span) * width;

  const [size, unit] = span < 1e3 ? [1, "µs"] : [1e3, "ms"];
  const step = roundUp((span * tickSpacing) / width);
  for (let us = 0; x(us) < width - tickSpacing * 0.7; us += step) {
    const label = (us / size).toLocaleString("en", { maximumFractionDigits: 6 });
    plot.append(
      svg("line", { class: "grid", x1: x(us), x2: x(us), y1: 40, y2: 132 }),
      svg("text", { x: x(us) + 4, y: 130 }, `${label} ${unit}`),
    );
  }
  plot.append(
    svg("text", { class: "strong", y: 12 }, `A real run: ${time(profile.run_us)}`),
    svg("rect", { class: "run", y: 20, width: x(profile.run_us), height: 12, rx: 2 }),
    svg("text", { class: "strong", x: 4, y: 58 }, `Dispatches: ${time(profile.sum_us)}`),
  );
  let left = 0;
  for (const row of rows) {
    const length = x(row.device_us);
    plot.append(mark("rect", row, { x: left, y: 66, width: length, height: 44, rx: 2 }));
    if (length > (row.kernel.length + 1) * letterWidth)
      plot.append(svg("text", { class: "inside", x: left + 5, y: 92 }, row.kernel));
    left += length;
  }
}

function zoomTimeline() {
  const view = byId("timeline").parentElement;
  const centre = (view.scrollLeft + view.clientWidth / 2) / view.scrollWidth;
  drawTimeline();
  view.scrollLeft = centre * view.scrollWidth - view.clientWidth / 2;
}

// ---- Roofline

/** Maps values, with some room around them, to pixels. The ticks are 1 and 3 times powers of ten. */
function logScale(values, from, to) {
  const [low, high] = [least(values) / 2, most(values) * 2];
  const scale = (value) => from + ((to - from) * Math.log(value / low)) / Math.log(high / low);
  const ticks = [];
  for (let power = 10 ** Math.floor(Math.log10(low)); power <= high; power *= 10)
    ticks.push(...[power, 3 * power].filter((tick) => low <= tick && tick <= high));
  return Object.assign(scale, { low, high, ticks });
}

function drawRoofline() {
  const plotted = rows.filter((row) => row.gflop_per_s > 0 && row.gb_per_s > 0);
  const missing = rows.length - plotted.length;
  byId("unplotted").textContent = missing
    ? `Left out, for lack of counted arithmetic or of a time: ${missing} of ${rows.length}.`
    : "";
  if (!plotted.length) return clear("roofline", 0, 0);

  const [width, height] = [byId("timeline").parentElement.clientWidth, 400];
  const [left, right, top, bottom] = [64, width - 8, 8, height - 44];
  const plot = clear("roofline", width, height);
  const intensity = (row) => row.operations / row.bytes;
  const { fp16_gflop_per_s = 0, fp32_gflop_per_s = 0, gb_per_s = 0 } = profile.peaks ?? {};
  const compute = most([fp16_gflop_per_s, fp32_gflop_per_s, ...rows.map((row) => row.gflop_per_s)]);
  const bandwidth = most([gb_per_s, ...rows.map((row) => row.gb_per_s)]);
  const ridge = compute / bandwidth;
  const x = logScale([ridge, ...plotted.map(intensity)], left, right);
  const y = logScale([compute, ...plotted.map((row) => row.gflop_per_s)], bottom, top);

  for (const tick of x.ticks)
    plot.append(
      svg("line", { class: "grid", x1: x(tick), x2: x(tick), y1: top, y2: bottom }),
      svg("text", { class: "middle", x: x(tick), y: bottom + 16 }, rounded(tick)),
    );
  for (const tick of y.ticks)
    plot.append(
      svg("line", { class: "grid", x1: left, x2: right, y1: y(tick), y2: y(tick) }),
      svg("text", { class: "end", x: left - 6, y: y(tick) + 4 }, rounded(tick)),
    );
  const upright = `translate(12 ${bottom / 2}) rotate(-90)`;
  plot.append(
    svg("text", { class: "middle", x: (left + right) / 2, y: height - 6 }, "FLOP for each byte"),
    svg("text", { class: "middle", transform: upright }, "GFLOP/s"),
  );

  const start = Math.max(x.low, y.low / bandwidth);
  const [x0, y0, x1, y1] = [x(start), y(start * bandwidth), x(ridge), y(compute)];
  const slope = (Math.atan2(y1 - y0, x1 - x0) * 180) / Math.PI;
  const along = `translate(${(x0 + x1) / 2} ${(y0 + y1) / 2}) rotate(${slope}) translate(0 -14)`;
  const best = (value, unit) => `Best observed: ${rounded(value)} ${unit}`;
  plot.append(
    svg("path", { class: "roof", d: `M ${x0} ${y0} L ${x1} ${y1} H ${right}` }),
    svg("text", { class: "strong middle", transform: along }, best(bandwidth, "GB/s")),
    svg("text", { class: "strong end", x: right, y: y1 - 14 }, best(compute, "GFLOP/s")),
  );

  // Small dots come last, so that large ones do not hide them.
  plotted.sort((a, b) => b.share - a.share);
  for (const row of plotted) {
    const r = Math.max(3, 11 * Math.sqrt(row.share / plotted[0].share));
    plot.append(mark("circle", row, { cx: x(intensity(row)), cy: y(row.gflop_per_s), r }));
  }
}

// ---- Table

const numeric = (title, field, format, kind = "") => ({
  title,
  kind: `number ${kind}`,
  key: (row) => row[field],
  cell: (row) => [format(row[field])],
});
const textual = (title, kind, key, cell = (row) => [key(row)]) => ({ title, kind, key, cell });

const columns = [
  numeric("#", "index", String),
  textual("Kernel", "kernel", (row) => row.kernel + (row.count === 1 ? "" : ` ×${row.count}`)),
  numeric("µs", "device_us", (us) => us.toFixed(1)),
  numeric("Share", "share", percent, "share"),
  numeric("GFLOP/s", "gflop_per_s", rate),
  numeric("GB/s", "gb_per_s", rate),
  numeric("ALU", "arithmetic_share", (share) => (share ? percent(share) : "–")),
  numeric("Memory", "memory_share", (share) => (share ? percent(share) : "–")),
  textual("Flag", "flag", (row) => (row.is_cliff ? "cliff" : "")),
  textual("Nodes", "nodes", (row) => row.nodes.join(), (row) => lines(row.nodes)),
  textual(
    "Writes, and reads",
    "tensors",
    (row) => row.outputs.join(),
    (row) => [...lines(row.outputs), ...lines(row.inputs, "read")],
  ),
  textual("Schedule", "schedule", (row) => row.schedule.replaceAll(" = ", "=")),
];

/** A first click puts the largest figure first, but names and positions in ascending order. */
function sortBy(column) {
  const wasSorted = column.header.getAttribute("aria-sort");
  const isFigure = column !== columns[0] && column.kind.startsWith("number");
  const descends = wasSorted ? wasSorted === "ascending" : isFigure;
  for (const each of columns) each.header.removeAttribute("aria-sort");
  column.header.setAttribute("aria-sort", descends ? "descending" : "ascending");
  const collator = new Intl.Collator("en", { numeric: true });
  const compare = (a, b) => (typeof a === "number" ? a - b : collator.compare(a, b));
  const order = (a, b) => compare(column.key(a), column.key(b)) * (descends ? -1 : 1);
  for (const row of [...rows].sort(order)) byId("rows").append(row.element);
}

function filterRows() {
  const wanted = byId("filter").value.toLowerCase();
  for (const { element } of rows)
    element.hidden = !element.textContent.toLowerCase().includes(wanted);
}

function drawTable() {
  for (const column of columns) {
    const button = html("button", {}, column.title);
    button.onclick = () => sortBy(column);
    column.header = html("th", { class: column.kind.startsWith("number") ? "number" : "" }, button);
    byId("columns").append(column.header);
  }
  const largest = most(rows.map((row) => row.share)) || 1;
  for (const row of rows) {
    const cells = columns.map((column) => html("td", { class: column.kind }, ...column.cell(row)));
    row.element = html("tr", { class: `kind-${rankOf(row)}`, "data-index": row.index }, ...cells);
    row.element.style.setProperty("--bar", percent(row.share / largest));
    row.element.onclick = () => choose(row);
  }
  sortBy(columns[0]);
}

function drawPlots() {
  drawTimeline();
  drawRoofline();
}

drawSummary();
drawTable();
drawPlots();
addEventListener("resize", drawPlots);
byId("zoom").oninput = zoomTimeline;
byId("filter").oninput = filterRows;
