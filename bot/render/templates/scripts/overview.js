// The plot of every benchmark's change.

const FEWEST_POINTS = 10; // With fewer, the table says the same sooner.

// Red is kept for what blocks. A speedup that changed the result is not drawn as good news.
function colour(entry) {
  if (entry.blocks) return "regression";
  return entry.warning || ["regression", "failed"].includes(entry.verdict) ? "warning" : entry.verdict;
}

function drawOverview(shown) {
  const timed = shown.filter((entry) => entry.ratio).sort((a, b) => b.ratio - a.ratio);
  find("#overview svg")?.remove();
  find("#overview").hidden = !timed.length || cases.filter((entry) => entry.ratio).length < FEWEST_POINTS;
  if (find("#overview").hidden) return;
  const { threshold } = data;
  const width = Math.max(320, find("#overview").clientWidth);
  const margin = 1 + 2 * threshold;
  const { node, left, step, x, y, stroke, dot } = plot({
    width,
    height: 210,
    count: timed.length,
    values: [margin, 1 / margin, ...timed.flatMap((entry) => [entry.ratio, ...(entry.range ?? [])])],
    ticks: CHANGE_TICKS,
    label: change,
    scale: stretched,
    title: "Each benchmark's ratio, with its interval",
  });
  const top = y(1 + threshold);
  node.append(svg("rect", { class: "band", x: left, width: width - left, y: top, height: y(1 / (1 + threshold)) - top }));
  for (const kind of ["unchanged", "inconclusive", "speedup", "warning", "regression"]) {
    const own = [...timed.entries()].filter(([, entry]) => colour(entry) === kind);
    const bars = own.filter(([, entry]) => entry.range).map(([at, { range }]) => `M${x(at)} ${y(range[0])}V${y(range[1])}`);
    stroke(`${kind} faint`, Math.min(2, step), bars);
    stroke(kind, Math.min(6, Math.max(kind === "unchanged" ? 2 : 4, step)), own.map(([at, entry]) => dot(at, entry.ratio)));
  }
  const tip = node.appendChild(svg("title"));
  const under = (event) => timed[Math.floor((event.clientX - node.getBoundingClientRect().left - left) / step)];
  node.onmousemove = (event) => {
    const entry = under(event);
    tip.textContent = entry ? `${entry.name}: ${entry.change} ${entry.interval}` : "";
  };
  node.onclick = (event) => under(event) && reveal(under(event));
  find("#overview").prepend(node);
}
