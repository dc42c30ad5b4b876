// What changed in the night, and the regressions that still stand. A line is one model, or one defect.
const FIRST_CHANGES = 8;
const COLUMNS_NAMED = 2;

function changedModel(line, change) {
  const rows = line.columns.map((column) => rowOf(line.model, column));
  const status = /(fixed|passes)$/.test(change) ? "pass" : "fail";
  const first = rows.find((row) => row?.status === status);
  const name = first ? caseLink(first, breakable(line.model)) : breakable(line.model);
  const where = line.columns.length > COLUMNS_NAMED ? plural(line.columns.length, "column") : line.columns.join(", ");
  const failures = line.defects.map(([title, issue]) => el("span", {}, breakable(title), " ", issueLink(issue)));
  const lead = status === "pass" ? ": it failed with " : ": ";
  return el("li", {}, name, el("span", { className: "quiet", title: line.columns.join("\n") }, " ", where, lead, ...joined(failures)));
}

function changedDefect(defect) {
  return el("li", {}, defectLink(defect), " ", issueLink(defect.issue), defect.closed && defect.still_fails && ", though it still fails");
}

function changeList({ title, className, count, items, itemOf }) {
  const list = el("ul", {}, ...items.slice(0, FIRST_CHANGES).map(itemOf));
  const models = count === items.length ? "" : `, in ${plural(items.length, "model")}`;
  const group = el("div", { className: "change" }, el("h3", { className }, `${title}: ${number(count)}${models}`), list);
  if (items.length <= FIRST_CHANGES) return group;
  const more = el("button", { type: "button" }, `Show ${number(items.length - FIRST_CHANGES)} more`);
  more.onclick = () => {
    for (const item of items.slice(FIRST_CHANGES)) list.append(itemOf(item));
    more.remove();
    const next = list.children[FIRST_CHANGES];
    (next.querySelector("a") ?? Object.assign(next, { tabIndex: -1 })).focus();
  };
  group.append(more);
  return group;
}

function ofCases(title, className, change, items = data.changes[change]) {
  const count = items.reduce((sum, line) => sum + line.columns.length, 0);
  return { title, className, count, items, itemOf: (line) => changedModel(line, change) };
}

function ofDefects(title, className, mark) {
  const items = data.defects.filter((defect) => defect[mark]);
  return { title, className, count: items.length, items, itemOf: changedDefect };
}

function showChanges() {
  const groups = [
    ofCases("Regressed", "fail", "regressed"),
    ofCases("Fixed", "pass", "fixed"),
    ofDefects("New defects", "fail", "new"),
    ofDefects("Closed", "pass", "closed"),
    ofDefects("Reopened", "fail", "reopened"),
    ofCases("Fail differently", "skip", "fails differently"),
    ofCases("The model or its inputs changed, and it now fails", "skip", "changed, and now fails"),
    ofCases("The model or its inputs changed, and it now passes", "skip", "changed, and now passes"),
  ];
  byId("since").textContent = data.baseline ? `Since the sweep of ${shortTime(data.baseline)} UTC` : "There is no earlier sweep to compare with";
  byId("headline").append(...["cases regressed", "cases fixed", "new defects", "defects closed"].map((words, place) => {
    const { className, count } = groups[place];
    const label = count === 1 ? words.replace(/s\b/, "") : words;
    return el("div", {}, el("b", { className: count ? className : "quiet" }, number(count)), label);
  }));
  byId("changes").append(...groups.filter(({ count }) => count).map(changeList));

  const standing = ofCases("Used to pass, and still fail", "fail", "regressed", data.standing);
  byId("standing").append(Object.assign(changeList(standing), { className: "standing" }));
  byId("standing").hidden = !standing.count;
}
