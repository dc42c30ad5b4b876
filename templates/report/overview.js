// The top of the page: what is missing, the rates, and how far cases get.
const LIKE_FOR_LIKE = 0.1; // New and retired cases move a rate, so it says when the number of its cases has changed by more.

function showNotices() {
  byId("about").textContent = [data.time, ...data.builds].join(" · ");
  if (data.gaps.length) {
    const meaning = "This sweep is not whole. The cases that it missed count with their earlier verdicts, and its rates are not compared.";
    byId("trouble").append(el("b", {}, meaning), ...data.gaps.map((text) => el("p", {}, text)));
  }
  byId("notices").append(...data.notices.map((text) => el("p", {}, text)));
}

function rateChange(row) {
  if (typeof row.before?.rate !== "number" || row.rate === null) return el("span", { className: "quiet" }, "–");
  const points = row.rate - row.before.rate;
  const className = ["fail", "quiet", "pass"][Math.sign(points) + 1];
  const change = `${points > 0 ? "+" : ""}${points.toFixed(1)}`;
  const [judged, judgedBefore] = [row, row.before].map((counts) => counts.passed + counts.failed);
  if (Math.abs(judged - judgedBefore) > LIKE_FOR_LIKE * judgedBefore) {
    return el("span", { className: "skip" }, `${change}, but of ${plural(judged, "case")}, not ${number(judgedBefore)}`);
  }
  return el("span", { className, title: `from ${percent(row.before.rate)}` }, change);
}

function showRates() {
  byId("rates").tBodies[0].append(...data.rates.map((row) => {
    const filters = { backend: row.lane, precision: row.precision, subject: row.subject, page: "" };
    const label = `${row.lane} ${row.precision}`;
    const hasRows = data.columns.some((column) => column.backend === row.lane && column.precision === row.precision);
    const name = hasRows ? link(filters, { jumpsTo: "cases" }, label) : label;
    const counts = { Pass: row.passed, Fail: row.failed, Skip: row.skipped, Other: row.other };
    return el("tr", {},
      el("td", {}, name),
      el("td", { className: "whole" }, [row.subject, ...row.remarks].join(", ")),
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
