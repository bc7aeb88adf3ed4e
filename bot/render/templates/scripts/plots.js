// Draws plots, and labels their axes.

const CHARACTER_WIDTH = 7; // In pixels, at most, in the labels.

const extent = (values) => values.reduce(([a, b], v) => [Math.min(a, v), Math.max(b, v)], [Infinity, -Infinity]);
const rounded = (value) => String(Number(value.toPrecision(3)));
const times = (ratio) => `${rounded(ratio)}×`;

function change(ratio) {
  const factor = Math.max(ratio, 1 / ratio);
  // As in the tables, a percentage is of base's time.
  const size = ratio >= 2 || ratio <= 1 / 1.5 ? times(factor) : `${rounded(Math.abs(ratio - 1) * 100)}%`;
  return ratio === 1 ? "same" : `${size} ${ratio > 1 ? "slower" : "faster"}`;
}

function duration(seconds) {
  const [size, unit] = [[1, "s"], [1e-3, "ms"], [1e-6, "µs"]].find(([size]) => seconds >= size) ?? [1e-9, "ns"];
  return `${rounded(seconds / size)} ${unit}`;
}

function evenTicks(values) {
  const [low, high] = extent(values);
  return [low, (low + high) / 2, high];
}

// Round changes. Where two would overlap, the earlier one is drawn.
const CHANGE_TICKS = [1, 2, 0.5, 10, 0.1, 100, 0.01, 1.25, 0.75, 1.1, 0.9, 5, 0.2, 1.5, 1.05, 0.95, 1.02, 0.98];

// The scale is stretched near 1, so that a change of 5% still shows beside a change of 20 times.
const stretched = (ratio) => Math.asinh(Math.log(ratio) / 0.1);

// An empty plot with `count` columns, and the functions that place things in it.
function plot({ width, height, count, values, ticks, label, scale = (value) => value, title }) {
  const left = 76;
  const [low, high] = extent(values).map(scale);
  const step = (width - left) / count;
  const x = (index) => (left + (index + 0.5) * step).toFixed(1);
  const y = (value) => (height - 8 - (high > low ? (scale(value) - low) / (high - low) : 0.5) * (height - 16)).toFixed(1);
  const node = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title });
  const taken = [];
  for (const tick of ticks) {
    const at = Number(y(tick));
    if (at < 0 || at > height || taken.some((other) => Math.abs(other - at) < 16)) continue;
    taken.push(at);
    node.append(
      svg("path", { class: "grid", d: `M${left} ${at}H${width}` }),
      svg("text", { x: left - 6, y: at + 4, "text-anchor": "end" }, label(tick)),
    );
  }
  const stroke = (kind, size, pieces) => node.append(svg("path", { class: kind, "stroke-width": size, d: pieces.join("") }));
  const dot = (index, value) => `M${x(index)} ${y(value)}h0`;
  return { node, left, step, x, y, stroke, dot };
}

// Small plots are drawn at the width at which they are shown, so that their text keeps its size on a phone.
const smallWidth = () => Math.min(520, document.documentElement.clientWidth - 48);

// One line for each entry of `lines`, which maps a colour's class to a value for each of `names`.
function linePlot({ names, lines, ...frame }) {
  const [width, height] = [smallWidth(), 110];
  const values = [...Object.values(lines).flat(), ...(frame.values ?? [])];
  const { node, left, step, x, y, stroke, dot } = plot({ width, height, count: names.length, ...frame, values });
  for (const [kind, line] of Object.entries(lines)) {
    stroke(`${kind} faint`, 1.5, line.map((value, at) => `${at ? "L" : "M"}${x(at)} ${y(value)}`));
    stroke(kind, 5, line.map((value, at) => dot(at, value)));
  }
  // Name every column if the names fit, and otherwise the two ends.
  const name = (text, at, anchor) => node.append(svg("text", { x: at, y: height + 12, "text-anchor": anchor }, text));
  if (names.every((text) => text.length * CHARACTER_WIDTH < step)) names.forEach((text, at) => name(text, x(at), "middle"));
  else {
    name(names[0], left, "start");
    name(names.at(-1), width, "end");
  }
  node.setAttribute("viewBox", `0 0 ${width} ${height + 18}`);
  return node;
}

// `ratios` are times at baselines, divided by the time at the oldest.
function historyPlot(ratios, names) {
  const values = [1 + data.threshold, 1 / (1 + data.threshold)];
  const axis = { values, ticks: CHANGE_TICKS, label: change, scale: stretched };
  return linePlot({ names, lines: { head: ratios }, ...axis, title: "Change since the first baseline" });
}
