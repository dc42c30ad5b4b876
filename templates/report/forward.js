// What it takes to make models run: one case's checklist and workaround, and the shortest way forward for all.
const MODELS_NAMED = 3;

function namedDefect({ signature, id, title, issue }) {
  const defect = defects.get(signature ?? id);
  return el("span", {}, defect ? defectLink(defect) : breakable(title), " ", issueLink(defect?.issue ?? issue));
}

function checklist(row) {
  const items = [row, ...row.rest.hidden].map((item) => el("li", {}, namedDefect(item)));
  const ending = row.rest.complete ? "The rest of the model was run, and passed." : "Not tested past this point.";
  const reasons = row.rest.untested.map((why) => el("p", { className: "quiet" }, why));
  return part("Its defects", el("ol", { id: "checklist" }, ...items), el("p", {}, ending), ...reasons);
}

function workaroundDetail(workaround) {
  const list = (tag, texts) => texts.length && el(tag, {}, ...texts.map((text) => el("li", {}, text)));
  if (!workaround.steps.length) {
    const verdict = workaround.tried.length ? "None of these works:" : "No rewrite applies to it.";
    return part("Workaround", el("p", {}, verdict), list("ul", workaround.tried));
  }
  const limits = workaround.limits.length && el("p", {}, `It is then limited to ${workaround.limits.join(", and to ")}.`);
  return part("Workaround", list("ol", workaround.steps), limits, copyable(workaround.command));
}

function milestoneRow(step) {
  const more = step.new_models.length - MODELS_NAMED;
  const models = joined(step.new_models.slice(0, MODELS_NAMED).map(breakable));
  const counts = { "Fixes so far": step.total_fixes, "Models so far": step.total_models, "Downloads so far": step.total_downloads };
  return el("tr", {},
    el("td", {}, ...joined(step.fixes.map(namedDefect))),
    labelled("It unlocks", { className: "whole" }, ...models, more > 0 && ` and ${number(more)} more`),
    ...Object.entries(counts).map(([label, count]) => labelled(label, { className: "n" }, number(count))));
}

function showWayForward() {
  const best = data.way_forward.find((step) => step.is_headline);
  if (!best) return;
  const fixes = best.total_fixes === 1 ? "This fix unlocks" : `These ${best.total_fixes} fixes unlock`;
  const downloads = best.total_downloads ? ` and ${number(best.total_downloads)} downloads a month` : "";
  byId("forward-headline").textContent = `${fixes} ${plural(best.total_models, "model")}${downloads}.`;
  byId("forward").querySelector("tbody").append(...data.way_forward.map(milestoneRow));
  byId("forward").hidden = false;
}
