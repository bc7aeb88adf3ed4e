// The table of benchmarks: its rows, filters and order, and the address that records them.

const PAGE_ROWS = 50; // Laying rows out is what makes a click slow.
const { findings, cases } = data;
const state = {}; // The filter, the order and the number of rows. `readAddress` fills it in.
const opened = new Set();
const unfolded = new Set();

// The address holds the filter, the order and the open rows, so that a link shows what its sender saw.
function writeAddress(isNewStep) {
  const { search, kind, sort, descending } = state;
  const values = Object.entries({ search, kind, sort, descending: sort && descending }).filter(([, value]) => value);
  const address = `#${new URLSearchParams([...values, ...[...opened].map((entry) => ["row", entry.name])])}`;
  if (address !== location.hash) history[isNewStep ? "pushState" : "replaceState"](null, "", address);
}

function readAddress() {
  const values = new URLSearchParams(location.hash.slice(1));
  const known = (value, choices) => (choices.includes(value) ? value : null);
  const columns = [...document.querySelectorAll("[data-sort]")].map((header) => header.dataset.sort);
  find("#search").value = values.get("search") ?? "";
  Object.assign(state, {
    search: find("#search").value.trim().toLowerCase(),
    kind: known(values.get("kind"), Object.keys(KINDS)),
    sort: known(values.get("sort"), columns),
    descending: values.has("descending"),
    rows: PAGE_ROWS,
  });
  const named = cases.filter((entry) => values.getAll("row").includes(entry.name));
  opened.clear();
  named.forEach(makeVisible);
  draw();
  if (named.length) find(`[data-key="${named[0].index}"]`)?.scrollIntoView({ block: "center" });
}

function row(entry, role) {
  // Only this row is redrawn, so that a click is as quick in a long table as in a short one.
  function open() {
    if (!getSelection().isCollapsed && node.contains(getSelection().anchorNode)) return; // The name is being selected.
    if (opened.delete(entry)) node.nextSibling.remove();
    else {
      opened.add(entry);
      node.after(detail(entry));
    }
    node.querySelector(".name").setAttribute("aria-expanded", opened.has(entry));
    writeAddress(false);
  }
  function unfold() {
    if (!unfolded.delete(finding)) unfolded.add(finding);
    drawTable();
    find(`[data-key="${key}"]`).focus({ preventScroll: true });
  }
  const { finding } = entry;
  const key = `finding${finding}`;
  const fold = { class: "fold", "data-key": key, "aria-expanded": unfolded.has(finding) };
  const node = html(
    "tr",
    { class: `case ${role}` },
    html(
      "td",
      {},
      button({ class: "name", "data-key": entry.index, "aria-expanded": opened.has(entry) }, entry.name, open),
      entry.size && html("span", { class: "dim" }, ` on ${entry.size}`),
      role === "leader" && button(fold, `Stands for ${findings[finding]}`, unfold),
      entry.marks.map((mark) => html("div", { class: "dim" }, mark)),
    ),
    html("td", { class: "number" }, entry.base),
    html("td", { class: "number" }, entry.head),
    html(
      "td",
      { class: "change" },
      html(entry.emphasised ? "b" : "span", { class: colour(entry) }, entry.change || entry.verdict),
      html("span", { class: "dim" }, ` ${entry.interval}`),
      entry.blocks && html("div", { class: "blocks regression" }, "blocks"),
    ),
    html(
      "td",
      { class: `number ${entry.grew ? "warning" : "dim"}` },
      [...new Set(entry.peaks)].filter(Boolean).join(" → "),
      entry.kept && html("div", { class: "kept" }, entry.kept),
    ),
    html("td", {}, entry.warning && html("div", { class: "warning" }, entry.warning), entry.cause || (role !== "member" && entry.why)),
  );
  node.onclick = open;
  return opened.has(entry) ? [node, detail(entry)] : [node];
}

const KINDS = {
  ...Object.fromEntries(
    ["failed", "regression", "speedup", "inconclusive", "added", "removed", "skipped", "unchanged"].map((verdict) => [
      verdict,
      (entry) => entry.verdict === verdict,
    ]),
  ),
  speedup: (entry) => entry.verdict === "speedup" && !entry.warning, // The headline counts speedups the same way.
  "more memory": (entry) => entry.grew && entry.verdict !== "regression", // As in the headline.
  "changed result": (entry) => entry.warning,
};
const SORT_KEYS = { base: (entry) => entry.seconds[0], head: (entry) => entry.seconds[1] };
const collator = new Intl.Collator("en", { numeric: true });

const searched = () => cases.filter((entry) => entry.text.includes(state.search));
const matching = () => searched().filter((entry) => !state.kind || KINDS[state.kind](entry));

// Findings stay collapsed unless the table is sorted, which scatters their rows.
function listed() {
  const shown = matching();
  if (state.sort) {
    const key = SORT_KEYS[state.sort] ?? ((entry) => entry[state.sort]);
    const lacks = (entry) => key(entry) === null || key(entry) === "";
    const order = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);
    shown.sort((a, b) => lacks(a) - lacks(b) || (state.descending ? -1 : 1) * order(key(a), key(b)));
  }
  if (state.sort) return shown.map((entry) => [entry, ""]);
  const members = findings.map(() => []);
  for (const entry of shown) members[entry.finding]?.push(entry);
  return shown.flatMap((entry) => {
    const group = members[entry.finding];
    if (!group || group.length === 1) return [[entry, ""]];
    if (entry !== group[0]) return [];
    return [[entry, "leader"], ...(unfolded.has(entry.finding) ? group.slice(1).map((other) => [other, "member"]) : [])];
  });
}

// The first `kept` rows are on the page already.
function drawTable(kept = 0) {
  const rows = listed();
  const drawn = rows.slice(0, state.rows);
  if (!kept) find("#cases > tbody").replaceChildren();
  find("#cases > tbody").append(...drawn.slice(kept).flatMap(([entry, role]) => row(entry, role)));
  find("#count").textContent = `${drawn.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} rows`;
  find("#count").hidden = find("#more").hidden = drawn.length === rows.length;
}

function makeVisible(entry) {
  opened.add(entry);
  unfolded.add(entry.finding);
  state.rows = Math.max(state.rows, listed().findIndex(([other]) => other === entry) + 1);
}

function reveal(entry) {
  makeVisible(entry);
  drawTable();
  writeAddress(false);
  find(`[data-key="${entry.index}"]`).scrollIntoView({ block: "center" });
}

function showMore() {
  const [next] = listed()[state.rows];
  state.rows += PAGE_ROWS;
  drawTable(state.rows - PAGE_ROWS);
  find(`[data-key="${next.index}"]`).focus();
}

function update(changes, isNewStep = true) {
  Object.assign(state, { rows: PAGE_ROWS }, changes);
  writeAddress(isNewStep);
  draw();
}

function draw() {
  const found = searched();
  for (const chip of find("#kinds").children) {
    const { kind } = chip.dataset;
    chip.textContent = `${kind} ${found.filter(KINDS[kind]).length.toLocaleString("en")}`;
    chip.setAttribute("aria-pressed", kind === state.kind);
  }
  for (const { dataset, parentNode } of document.querySelectorAll("[data-sort]")) {
    const direction = state.descending ? "descending" : "ascending";
    parentNode.setAttribute("aria-sort", dataset.sort === state.sort ? direction : "none");
  }
  drawOverview(matching());
  drawTable();
}

cases.forEach((entry, index) => {
  Object.assign(entry, { index, text: [entry.name, entry.why, entry.warning, entry.cause].join("\n").toLowerCase() });
});
for (const [kind, holds] of Object.entries(KINDS)) {
  const attributes = { class: `chip ${kind.includes(" ") ? "warning" : kind}`, "data-kind": kind };
  const choose = () => update({ kind: state.kind === kind ? null : kind });
  if (cases.some(holds)) find("#kinds").append(button(attributes, kind, choose));
}
for (const header of document.querySelectorAll("[data-sort]")) {
  const { sort } = header.dataset;
  const first = sort !== "name" && sort !== "why"; // Numeric columns sort descending first.
  // A third click goes back to the report's own order.
  header.onclick = () => {
    if (state.sort !== sort) update({ sort, descending: first });
    else update(state.descending === first ? { descending: !first } : { sort: null });
  };
}
// The first letter of a search is a step that Back undoes. Further letters amend that step.
find("#search").oninput = (event) => update({ search: event.target.value.trim().toLowerCase() }, !state.search);
find("#more").onclick = showMore;
addEventListener("resize", () => drawOverview(matching()));
addEventListener("popstate", readAddress);
readAddress();
