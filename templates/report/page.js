"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const PAGE = 50;
const FIRST_SIGNATURES = 10;
const COLOURS = ["#2f81f7", "#d2691e", "#a371f7", "#1b9e77", "#db61a2", "#8b949e"];
const FILTERS = ["status", "stage", "blame", "backend", "precision"];
const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");

// Children are appended as nodes or text, and never parsed as HTML.
function el(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function showTotals() {
  byId("about").textContent = [data.time, ...data.builds].join(" · ");
  byId("trouble").append(...data.trouble.map((text) => el("pre", {}, text)));
  const { rate, passed, failed, skipped, other } = data.totals;
  const totals = [["", rate === null ? "–" : `${rate.toFixed(1)}%`, "pass rate"], ["pass", number(passed), "pass"], ["fail", number(failed), "fail"],
    ["skip", number(skipped), "skipped"], ...(other ? [["", number(other), "other failures, not in the rate"]] : []),
    ["", number(data.signatures.length), "signatures"]];
  byId("totals").append(...totals.map(([className, value, label]) => el("div", {}, el("b", { className }, value), label)));
}

function showStages() {
  let left = data.rows.length;
  for (const [stage, pass, fail, skip] of data.stages) {
    const through = left - fail - skip;
    const bar = el("div", { className: "bar" });
    for (const [className, count] of [["pass", through], ["fail", fail], ["skip", skip]]) {
      const part = el("span", { className, title: `${number(count)} ${className}` });
      part.style.width = `${(100 * count) / (data.rows.length || 1)}%`;
      bar.append(part);
    }
    byId("stages").append(el("div", { className: "stage" }, stage, bar, el("span", { className: "n quiet" }, `${number(through)} of ${number(left)}`)));
    left = through - pass;
  }
}

function showHistory() {
  const sweeps = data.history;
  const x = (index) => (sweeps.length > 1 ? 48 + (index * 456) / (sweeps.length - 1) : 276);
  const y = (rate) => 170 - rate * 1.6;
  const chart = shape("svg", { viewBox: "0 0 520 196", role: "img", "aria-label": "Pass rate of each sweep" });
  for (const rate of [0, 25, 50, 75, 100]) {
    chart.append(shape("line", { x1: 42, x2: 510, y1: y(rate), y2: y(rate), style: "stroke: var(--line)" }),
      shape("text", { x: 36, y: y(rate) + 4, "text-anchor": "end" }, `${rate}%`));
  }
  if (sweeps.length) chart.append(shape("text", { x: 510, y: 190, "text-anchor": "end" }, sweeps.at(-1).time));
  if (sweeps.length > 1) chart.append(shape("text", { x: 42, y: 190 }, sweeps[0].time));
  const series = new Map();
  sweeps.forEach((sweep, index) => {
    for (const { backend, precision, arch, rate } of sweep.rates.filter((item) => item.rate !== null)) {
      const name = `${backend} ${precision} ${arch}`.trim();
      series.set(name, [...(series.get(name) ?? []), [index, rate]]);
    }
  });
  const legend = el("p", { className: "legend" });
  [...series].forEach(([name, points], position) => {
    const colour = COLOURS[position % COLOURS.length];
    chart.append(shape("polyline", { points: points.map(([index, rate]) => `${x(index)},${y(rate)}`).join(" "), fill: "none", stroke: colour, "stroke-width": 2 }));
    for (const [index, rate] of points) {
      chart.append(shape("circle", { cx: x(index), cy: y(rate), r: 3, fill: colour }, shape("title", {}, `${sweeps[index].time}: ${rate}%`)));
    }
    legend.append(el("span", {}, el("b", { style: `color: ${colour}` }, "● "), `${name}: ${points.at(-1)[1]}%`), " ");
  });
  byId("history").append(chart, legend);
}

function showSignatures(count) {
  const rows = data.signatures.slice(0, count).map((item) => {
    const pick = el("button", { type: "button", title: "Show its models" }, item.title + (item.regression ? " (regression)" : "") + (item.flaky ? " (flaky)" : ""));
    pick.onclick = () => {
      byId("filters").reset();
      byId("search").value = item.id;
      filter();
      byId("search").focus();
    };
    const issue = item.issue && data.issues ? el("a", { href: `${data.issues}/${item.issue}` }, `#${item.issue}`) : item.issue ? `#${item.issue}` : "";
    const counts = [item.sole, item.real_models, item.operator_tests, item.downloads].map((value) => el("td", { className: "n" }, value ? number(value) : "–"));
    return el("tr", {}, el("td", {}, pick), ...counts, el("td", {}, issue));
  });
  byId("signatures").tBodies[0].replaceChildren(...rows);
  Object.assign(byId("more-signatures"), { hidden: count >= data.signatures.length, textContent: `Show all ${number(data.signatures.length)}` });
}

function showDetail(row) {
  const part = (title, ...nodes) => (nodes.length ? [el("h3", {}, title), ...nodes] : []);
  const blocks = (texts) => texts.filter(Boolean).map((text) => el("pre", {}, text));
  const cells = (tag, values) => el("tr", {}, ...values.map((value) => el(tag, {}, Array.isArray(value) ? `[${value.join(", ")}]` : value)));
  const inputs = el("table", {}, cells("th", ["Input", "Type", "Shape", "Dimensions from", "Values"]), ...row.inputs.map((input) => cells("td", input)));
  byId("detail-title").textContent = row.model;
  byId("detail-body").replaceChildren(
    el("p", { className: row.status }, row.title || row.word || "pass"),
    el("p", { className: "quiet" }, [row.case, `stage ${row.stage}`, row.blame && `blame: ${row.blame}`, row.flaky && "flaky"].filter(Boolean).join(" · ")),
    ...row.notes.map((note) => el("p", {}, note)),
    ...part("Log", ...blocks([data.logs[row.log]])),
    ...part("The node at fault", ...blocks([row.node])),
    ...part("Inputs", ...(row.inputs.length ? [el("div", { className: "scroll" }, inputs)] : [])),
    ...part("Reproduce", ...blocks(row.commands ?? [])),
  );
  byId("detail").showModal();
}

const models = new Map();
for (const row of data.rows) {
  [, row.backend, row.precision] = row.case.match(/^(\S+) (\S+(?: dynamic)?)/);
  row.text = [row.model, row.title, row.signature].join("\n").toLowerCase();
  if (!models.has(row.model)) models.set(row.model, []);
  models.get(row.model).push(row);
}
const sorted = [...models].sort(([one], [other]) => (one < other ? -1 : 1));
let found = [];
let columns = [];
let page = 0;

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const chosen = FILTERS.map((name) => [name, byId(name).value]).filter(([, value]) => value);
  const fits = (row) => chosen.every(([name, value]) => row[name] === value) && words.every((word) => row.text.includes(word));
  found = sorted.filter(([, rows]) => rows.some(fits));
  columns = [...new Set(data.rows.filter((row) => ["backend", "precision"].every((name) => [row[name], ""].includes(byId(name).value))).map((row) => row.case))].sort();
  showPage(0);
}

function cell(row) {
  if (!row) return el("td", { className: "quiet" }, "–");
  const mark = el("span", { className: row.status }, { pass: `✓ ${row.word || "pass"}`, fail: `✗ ${row.stage}`, skip: "○ skip" }[row.status]);
  if (!row.notes) return el("td", {}, mark);
  const title = row.title ? ` ${row.title}` : " (see notes)";
  return el("td", {}, el("button", { type: "button", onclick: () => showDetail(row) }, mark, el("span", { className: "quiet" }, title)));
}

function showPage(index) {
  page = index;
  const rows = found.slice(page * PAGE, (page + 1) * PAGE).map(([model, cases]) =>
    el("tr", {}, el("td", {}, model), ...columns.map((column) => cell(cases.find((row) => row.case === column)))));
  byId("models").tHead.replaceChildren(el("tr", {}, ...["Model", ...columns].map((name) => el("th", { scope: "col" }, name))));
  byId("models").tBodies[0].replaceChildren(...rows);
  byId("count").textContent = found.length ? `${number(page * PAGE + 1)}–${number(page * PAGE + rows.length)} of ${number(found.length)} models` : "No model matches";
  byId("previous").disabled = page === 0;
  byId("next").disabled = (page + 1) * PAGE >= found.length;
}

for (const name of FILTERS) {
  const values = [...new Set(data.rows.map((row) => row[name]).filter(Boolean))].sort();
  byId(name).append(el("option", { value: "" }, "all"), ...values.map((value) => el("option", {}, value)));
}
byId("search").oninput = filter;
for (const name of FILTERS) byId(name).onchange = filter;
byId("filters").onsubmit = (event) => event.preventDefault();
byId("previous").onclick = () => showPage(page - 1);
byId("next").onclick = () => showPage(page + 1);
byId("more-signatures").onclick = () => showSignatures(Infinity);
byId("theme").onclick = () => {
  const style = document.documentElement.style;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
};
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input, select") && !byId("detail").open) {
    event.preventDefault();
    byId("search").focus();
  }
});
showTotals();
showStages();
showHistory();
showSignatures(FIRST_SIGNATURES);
filter();
