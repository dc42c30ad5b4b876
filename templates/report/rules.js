// The rewrite rules that generated models reached, sweep by sweep, the newest first.
function ruleList(label, names) {
  const list = el("details", {}, el("summary", {}, number(names.length)), el("p", { className: "small" }, names.join(", ")));
  return labelled(label, {}, names.length ? list : el("span", { className: "quiet" }, "0"));
}

function showRules() {
  const rows = data.rules.map((sweep) => el("tr", {},
    el("td", {}, `${shortTime(sweep.time)} UTC`),
    ruleList("Reached", sweep.fired),
    ruleList("For the first time", sweep.new),
    ruleList("Reached only earlier", sweep.missed)));
  byId("rules").querySelector("tbody").append(...rows.reverse());
  byId("rules").hidden = !rows.length;
}
