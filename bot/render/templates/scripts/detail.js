// What a row of the table shows when it is opened.

const SHOWN_OPERATORS = 5;

const sidesKey = () => [html("span", { class: "dim" }, "● base"), " and ", html("span", { class: "head" }, "● head")];

function samplesChart({ pairs }) {
  const values = pairs.flat();
  const frame = { width: smallWidth(), height: 110, count: pairs.length, values, ticks: evenTicks(values), label: duration };
  const { node, x, y, stroke, dot } = plot({ ...frame, title: "Time a call, in each pair of processes" });
  stroke("dim faint", 1, pairs.map(([base, head], at) => `M${x(at)} ${y(base)}V${y(head)}`));
  ["dim", "head"].forEach((kind, side) => stroke(kind, 5, pairs.map((pair, at) => dot(at, pair[side]))));
  return html("div", { class: "samples" }, html("h2", {}, `Samples: ${pairs.length} pairs of `, sidesKey()), node);
}

function historyChart({ history }) {
  const names = history.map((_, at) => (at ? "latest" : "oldest"));
  const node = historyPlot(history, names.fill("", 1, -1));
  return html("div", { class: "history" }, html("h2", {}, "Change over the stored baselines"), node);
}

function sizesChart({ title, points }) {
  const [names, base, head] = ["size", "base", "head"].map((key) => points.map((point) => point[key]));
  const [low, high] = extent([...base, ...head]);
  const axis = { ticks: [low, high, Math.sqrt(low * high)], label: duration, scale: Math.log };
  const rows = points.map(({ size, base, head }) =>
    html("tr", {}, html("td", {}, size), [base, head].map(duration).map(number)),
  );
  const headings = html("tr", {}, html("th", {}, "Size"), ["Base", "Head"].map(numberHeading));
  return html(
    "div",
    { class: "sizes" },
    html("h2", {}, `${title}: `, sidesKey()),
    linePlot({ names, lines: { dim: base, head }, ...axis, title }),
    html("details", {}, html("summary", { class: "dim" }, "The figures"), html("table", {}, headings, rows)),
  );
}

const number = (text) => html("td", { class: "number" }, text);
const scrolls = (table) => html("div", { class: "scrolls" }, table);
const numberHeading = (title) => html("th", { class: "number" }, title);

function conditionTable({ conditions }) {
  const rows = conditions.map((condition) =>
    html(
      "tr",
      {},
      html("td", {}, condition.name, condition.decided && html("span", { class: "dim" }, " (decided)")),
      condition.times.map(number),
      html("td", {}, condition.change),
      html("td", {}, condition.verdict),
      [condition.threshold, condition.pairs].map(number),
    ),
  );
  const heading = (title) => html("th", {}, title);
  const headings = [heading("Condition"), ...["Base", "Head"].map(numberHeading), ...["Change", "Verdict"].map(heading)];
  return [
    html("h2", {}, "Conditions"),
    scrolls(html("table", { class: "conditions" }, html("tr", {}, headings, ["Threshold", "Pairs"].map(numberHeading)), rows)),
  ];
}

function operatorTable(entry) {
  const rows = entry.operators.map(({ name, inputs, side, source, cells, blamed }, at) =>
    html(
      "tr",
      { class: blamed ? "blamed" : "", ...(at >= SHOWN_OPERATORS && { hidden: "" }) },
      html("td", { class: side && `${side}-operator` }, html("code", {}, { added: "+ ", removed: "− " }[side], name), blamed && " (the cause)"),
      html("td", {}, html("code", { class: "dim" }, inputs)),
      cells.map(number),
      html("td", {}, html("code", { class: "dim" }, source)),
    ),
  );
  const figures = ["Calls", "Time", "Self time", "FLOPs", "Allocated"].map(numberHeading);
  const headings = html("tr", {}, html("th", {}, "Operator"), html("th", {}, "Inputs"), figures, html("th", {}, "Line"));
  const more = button({ class: "fold" }, `Show ${rows.length - SHOWN_OPERATORS} more operators`, () => {
    for (const row of rows) row.hidden = false;
    more.remove();
  });
  return [
    html("h2", {}, "Operators in one call, under the profiler (base → head)"),
    scrolls(html("table", { class: "operators" }, headings, rows)),
    rows.length > SHOWN_OPERATORS && more,
    html("p", { class: "dim" }, `Outside any operator: ${entry.outside}.`, entry.omitted && ` ${entry.omitted} more rows differ less.`),
  ];
}

function reproduce(entry) {
  const code = html("code", {}, data.command + entry.selector);
  const copy = button({ class: "chip" }, "Copy", () => {
    getSelection().selectAllChildren(code);
    // The clipboard's newer interface is missing on pages that are not served securely.
    copy.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl-C";
  });
  return html("p", { class: "reproduce" }, "Reproduce: ", code, " ", copy);
}

function detail(entry) {
  const remarks = [
    ...entry.causes.slice(2).map((cause) => `Also: ${cause}.`),
    entry.edit && `Head's edit of this benchmark changed its time by ${entry.edit}.`,
    entry.test && `Made from ${entry.test}.`,
    entry.random && "Its result is random, so it was not compared.",
    entry.counts && `On a GPU, a call would have: ${entry.counts}.`,
  ];
  const charts = [
    entry.pairs.length && samplesChart(entry),
    ...entry.curves.map((index) => sizesChart(data.curves[index])),
    entry.history.length > 1 && historyChart(entry),
  ];
  const cell = html(
    "td",
    { colspan: 6 },
    reproduce(entry),
    remarks.map((remark) => remark && html("p", {}, remark)),
    entry.output && html("pre", {}, entry.output),
    entry.conditions.length && conditionTable(entry),
    html("div", { class: "charts" }, charts),
    entry.outside && operatorTable(entry),
  );
  return html("tr", { class: "detail" }, cell);
}
