// The top of the page: what is missing, what changed, the rates, and how far cases get.
const FIRST_CHANGES = 8;
const LIKE_FOR_LIKE = 0.1; // Skips can move a rate, so it says when the number of its cases has changed by more.

function showNotices() {
  byId("about").textContent = [data.time, ...data.builds].join(" · ");
  if (data.gaps.length) {
    const meaning = "This sweep is not whole. Its rates cannot be compared with those of other nights.";
    byId("trouble").append(el("b", {}, meaning), ...data.gaps.map((text) => el("p", {}, text)));
  }
  byId("notices").append(...data.notices.map((text) => el("p", {}, text)));
}

function changedCase(row) {
  const why = el("span", { className: "quiet" }, " ", row.column.name, row.title && ": ", row.title && breakable(row.title));
  return el("li", {}, caseLink(row, breakable(row.model.name)), why);
}

function changedDefect(defect) {
  return el("li", {}, defectLink(defect), " ", issueLink(defect.issue));
}

function changeList(title, className, items, itemOf) {
  const list = el("ul", {}, ...items.slice(0, FIRST_CHANGES).map(itemOf));
  const group = el("div", { className: "change" }, el("h3", { className }, `${title}: ${number(items.length)}`), list);
  if (items.length <= FIRST_CHANGES) return group;
  const more = el("button", { type: "button" }, `Show ${number(items.length - FIRST_CHANGES)} more`);
  more.onclick = () => {
    list.append(...items.slice(FIRST_CHANGES).map(itemOf));
    list.children[FIRST_CHANGES].querySelector("a").focus();
    more.remove();
  };
  group.append(more);
  return group;
}

function showChanges() {
  const modelsFirst = (one, other) => compare(one.subject, other.subject) || compare(one.model.name, other.model.name);
  const cases = (change) => data.rows.filter((row) => row.change === change).sort(modelsFirst);
  const groups = [
    ["Regressed", "fail", cases("regressed"), changedCase],
    ["Fixed", "pass", cases("fixed"), changedCase],
    ["New defects", "fail", data.defects.filter((defect) => defect.new), changedDefect],
    ["Closed", "pass", data.defects.filter((defect) => defect.closed), changedDefect],
    ["Reopened", "fail", data.defects.filter((defect) => defect.reopened), changedDefect],
    ["Fail differently", "skip", cases("fails differently"), changedCase],
    ["The model or its inputs changed, and it now fails", "skip", cases("changed, and now fails"), changedCase],
    ["The model or its inputs changed, and it now passes", "skip", cases("changed, and now passes"), changedCase],
  ];
  byId("since").textContent = data.baseline ? `Since the sweep of ${shortTime(data.baseline)} UTC` : "There is no earlier sweep to compare with";
  const labels = ["regressed", "fixed", "new", "closed"];
  byId("headline").append(...labels.map((label, place) => {
    const [, className, items] = groups[place];
    return el("div", {}, el("b", { className: items.length ? className : "quiet" }, number(items.length)), label);
  }));
  byId("changes").append(...groups.filter(([, , items]) => items.length).map((group) => changeList(...group)));
}

function rateChange(row) {
  if (row.before === undefined || row.rate === null) return el("span", { className: "quiet" }, "–");
  const points = row.rate - row.before;
  const className = ["fail", "quiet", "pass"][Math.sign(points) + 1];
  const change = `${points > 0 ? "+" : ""}${points.toFixed(1)}`;
  const judged = row.passed + row.failed;
  if (Math.abs(judged - row.judged_before) > LIKE_FOR_LIKE * row.judged_before) {
    return el("span", { className: "skip" }, `${change}, but of ${plural(judged, "case")}, not ${number(row.judged_before)}`);
  }
  return el("span", { className, title: `from ${percent(row.before)}` }, change);
}

function showRates() {
  byId("rates").tBodies[0].append(...data.rates.map((row) => {
    const filters = { backend: row.lane, precision: row.precision, subject: row.subject, page: "" };
    const name = link(filters, {}, `${row.lane} ${row.precision}`);
    name.addEventListener("click", () => byId("cases").scrollIntoView());
    const counts = { Pass: row.passed, Fail: row.failed, Skip: row.skipped, Other: row.other };
    return el("tr", {},
      el("td", {}, name),
      el("td", { className: "whole" }, row.subject, row.compiles && ", only compiled"),
      labelled("Rate", { className: "n" }, el("b", {}, percent(row.rate))),
      labelled("Change", { className: "n" }, rateChange(row)),
      ...Object.entries(counts).map(([label, count]) => labelled(label, { className: "n" }, number(count))));
  }));
}

function showStages() {
  const total = data.stages.reduce((sum, [, pass, fail, skip]) => sum + pass + fail + skip, 0);
  let left = total;
  for (const [stage, pass, fail, skip] of data.stages) {
    const through = left - fail - skip;
    const bar = el("div", { className: "bar" });
    for (const [className, count] of [["pass", through], ["fail", fail], ["skip", skip]]) {
      const part = el("span", { className, title: `${number(count)} ${className}` });
      part.style.width = `${(100 * count) / (total || 1)}%`;
      bar.append(part);
    }
    const share = el("span", { className: "n quiet" }, `${number(through)} of ${number(left)}`);
    byId("stages").append(el("div", { className: "stage" }, stage, bar, share));
    left = through - pass;
  }
}
