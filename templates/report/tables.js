// The tables of defects and of models: searching, filtering, sorting and paging.
const PAGE = 50;
const FIRST_DEFECTS = 10;
const FILTERS = ["status", "stage", "blame", "backend", "precision", "subject"];
const WORST_FIRST = { fail: 0, skip: 1, pass: 2 };
const logs = data.logs.map((log) => log.toLowerCase());

const defectsOf = (row) => [row, ...(row.rest?.hidden ?? [])].map(({ signature }) => defects.get(signature));

// What people may paste. A source may be written without the `test_` of an operator test.
function wordsOf(row) {
  const { name, source, type } = row.model;
  const parts = [name, source, source.replace(":test_", ":"), type, row.column.name, row.title, row.change, row.was, ...(row.notes ?? [])];
  return [...parts, ...defectsOf(row).flatMap((defect) => [defect?.id, defect?.title])].join("\n").toLowerCase();
}

// A word such as #2 names an issue, unless it is a part of a pasted error.
const searchWords = () => asked("q").toLowerCase().split(/\s+/).filter(Boolean);
const askedIssues = () => searchWords().filter((word) => /^#\d+$/.test(word) && (searchWords().length === 1 || issueNames.has(word)));
const issueNames = new Set(data.defects.map((defect) => `#${defect.issue}`));
const hasIssue = (defect, word) => `#${defect?.issue}` === word;

function rowTest() {
  const issues = askedIssues();
  const words = searchWords().filter((word) => !issues.includes(word));
  const chosen = FILTERS.map((name) => [name, asked(name)]).filter(([, value]) => value);
  const holds = (row, word) => (row.words ??= wordsOf(row)).includes(word) || logs[row.log]?.includes(word);
  const isIn = (row, issue) => defectsOf(row).some((defect) => hasIssue(defect, issue));
  return (row) => chosen.every(([name, value]) => row[name] === value)
    && issues.every((issue) => isIn(row, issue)) && words.every((word) => holds(row, word));
}

// `columns` maps each heading to the key that it sorts by. A minus in the address reverses the order.
function sortable(table, parameter, columns, items) {
  const current = asked(parameter);
  const headings = Object.entries(columns).map(([name, { className = "" }]) => {
    const ariaSort = { [name]: "ascending", [`-${name}`]: "descending" }[current] ?? null;
    const button = el("button", { type: "button", id: `${parameter}:${name}` }, name);
    button.onclick = () => go({ [parameter]: current === name ? `-${name}` : name, page: "" });
    return el("th", { scope: "col", className, ariaSort }, button);
  });
  table.tHead.replaceChildren(el("tr", {}, ...headings));
  const key = columns[current.replace(/^-/, "")]?.key;
  const direction = current.startsWith("-") ? -1 : 1;
  return key ? items.toSorted((one, other) => direction * compare(key(one), key(other))) : items;
}

const DEFECT_COUNTS = { "Only blocker of": "sole", Models: "real_models", "Operator tests": "operator_tests", Downloads: "downloads" };

function defectRow(defect) {
  const marks = { regression: defect.regression, new: defect.new, reopened: defect.reopened, flaky: defect.flaky, generated: defect.generated };
  const badges = Object.keys(marks).filter((name) => marks[name]).map((name) => el("span", { className: "badge" }, name));
  const counts = Object.entries(DEFECT_COUNTS).map(([label, key]) =>
    labelled(label, { className: defect[key] ? "n" : "n none" }, defect[key] ? number(defect[key]) : "–"));
  const issue = labelled("Issue", { className: defect.issue ? "" : "none" }, issueLink(defect.issue));
  return el("tr", {}, el("td", {}, defectLink(defect), ...badges), ...counts, issue);
}

function showDefects(fits) {
  const columns = { Defect: { key: (defect) => defect.title.toLowerCase() } };
  for (const [label, key] of Object.entries(DEFECT_COUNTS)) columns[label] = { key: (defect) => -defect[key], className: "n" };
  columns.Issue = { key: (defect) => defect.issue ?? Infinity };
  const issues = askedIssues();
  const isFound = (defect) => (issues.length ? issues.some((issue) => hasIssue(defect, issue)) : defect.rows.some(fits));
  const found = sortable(byId("signatures"), "defects-by", columns, data.defects.filter(isFound));
  const shown = asked("all") ? found : found.slice(0, FIRST_DEFECTS);
  byId("signatures").tBodies[0].replaceChildren(...shown.map(defectRow));
  byId("defect-count").textContent = `${number(shown.length)} of ${plural(found.length, "defect")}`;
  byId("more-signatures").hidden = found.length <= FIRST_DEFECTS;
  byId("more-signatures").textContent = asked("all") ? `Show the first ${FIRST_DEFECTS}` : "Show all";
}

function verdict(row, isRepeat) {
  const word = { pass: `✓ ${row.word ?? "pass"}`, fail: `✗ ${row.stage}`, skip: "○ skip" }[row.status];
  const error = row.error === undefined ? "" : `error ${row.error ? row.error.toExponential(1) : 0}`;
  const more = row.rest?.hidden.length ? `, and ${plural(row.rest.hidden.length, "more defect")}` : "";
  const remark = (row.title && (isRepeat ? "the same" : row.title) + more) || (row.was && `was: ${row.was}`) || (row.notes?.length ? "see its notes" : error);
  return caseLink(row, el("span", { className: row.status }, word), " ", el("span", { className: "quiet" }, breakable(remark)));
}

function modelRow(model, columns) {
  const rows = columns.map((column) => model.rows.find((item) => item.column === column));
  const cells = columns.map((column, place) => {
    const row = rows[place];
    const change = row?.change && el("span", { className: "badge" }, row.change);
    return labelled(column.name, { className: row ? "whole" : "quiet none" }, row ? verdict(row, rows[place - 1]?.title === row.title) : "–", change);
  });
  const type = model.type && el("span", { className: "badge" }, model.type);
  return el("tr", {}, el("td", {}, breakable(model.name), type), ...cells);
}

const SUBJECTS = ["models", "operator tests", "generated models"];
const modelsInOrder = data.models.toSorted((one, other) =>
  SUBJECTS.indexOf(one.subject) - SUBJECTS.indexOf(other.subject) || compare(one.name, other.name));

// Failures come first, and then the passes with the largest error.
function verdictKey(column) {
  return (model) => {
    const row = model.rows.find((item) => item.column === column);
    return row ? WORST_FIRST[row.status] - Math.min(row.error ?? 0, 0.9) : Infinity;
  };
}

function showModels(fits) {
  const isChosen = (column) => ["backend", "precision"].every((name) => ["", column[name]].includes(asked(name)));
  const columns = data.columns.filter(isChosen).sort((one, other) => one.place - other.place);
  const headings = { Model: { key: (model) => model.name.toLowerCase() } };
  for (const column of columns) headings[column.name] = { key: verdictKey(column) };
  const found = sortable(byId("models"), "by", headings, modelsInOrder.filter((model) => model.rows.some(fits)));
  const pages = Math.max(1, Math.ceil(found.length / PAGE));
  const page = Math.min(pages, Math.max(1, parseInt(asked("page"), 10) || 1));
  const first = (page - 1) * PAGE;
  const shown = found.slice(first, first + PAGE);
  byId("models").tBodies[0].replaceChildren(...shown.map((model) => modelRow(model, columns)));
  const range = `${number(first + 1)}–${number(first + shown.length)} of ${plural(found.length, "model")}`;
  byId("count").textContent = found.length ? range : "No model matches";
  byId("filtered").replaceChildren(...filterNote());
  byId("count-below").textContent = byId("count").textContent;
  pageButtons("previous", page - 1, pages);
  pageButtons("next", page + 1, pages);
}

function filterNote() {
  const chosen = ["q", ...FILTERS].filter(asked);
  if (!chosen.length) return [];
  const none = Object.fromEntries([...chosen, "page"].map((name) => [name, ""]));
  return [`Only ${chosen.map((name) => (name === "q" ? `“${asked(name)}”` : asked(name))).join(", ")}. `, link(none, { jumpsTo: "cases" }, "Show all models")];
}

// A heading sticks to the window, unless its table is too wide for that and has to scroll by itself.
function fitTables() {
  for (const holder of document.querySelectorAll("main .scroll")) {
    holder.classList.toggle("too-wide", holder.firstElementChild.offsetWidth > holder.clientWidth + 1);
  }
}

// A button is never really disabled, since it would then lose the keyboard's focus.
function pageButtons(id, page, pages) {
  const exists = page >= 1 && page <= pages;
  for (const button of [byId(id), byId(`${id}-below`)]) {
    button.ariaDisabled = !exists;
    button.onclick = () => {
      if (!exists) return;
      go({ page: page > 1 ? page : "" });
      byId("models").parentElement.scrollTop = 0;
      jumpTo("cases", id);
    };
  }
}
