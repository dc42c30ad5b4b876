// The dialog that shows one case or one defect.
const part = (title, ...nodes) => (nodes.some(Boolean) ? [el("h3", {}, title), ...nodes] : []);
const block = (text) => text && el("pre", {}, text);

function copyable(text) {
  const shown = block(text);
  const button = el("button", { type: "button" }, "Copy");
  button.onclick = async () => {
    getSelection().selectAllChildren(shown);
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Press Ctrl+C";
    }
  };
  return el("div", { className: "copyable" }, shown, button);
}

function facts(pairs) {
  const given = Object.entries(pairs).filter(([, value]) => value);
  return el("dl", {}, ...given.flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]));
}

function inputTable(inputs) {
  const text = (value) => (Array.isArray(value) ? `[${value.join(", ")}]` : value);
  const cells = (tag, values) => el("tr", {}, ...values.map((value) => el(tag, {}, text(value))));
  const head = cells("th", ["Input", "Type", "Shape", "Dimensions from", "Values"]);
  return el("div", { className: "scroll" }, el("table", {}, head, ...inputs.map((input) => cells("td", input))));
}

function caseDetail(row) {
  const defect = defects.get(row.signature);
  return [
    el("p", { className: row.status }, breakable(row.title || row.word || "pass")),
    facts({
      Case: row.column.name,
      Source: row.model.source && breakable(row.model.source),
      Stage: row.stage,
      Blame: row.blame,
      Change: row.change,
      "It failed with": row.was && breakable(row.was),
      Flaky: row.flaky && "It both failed and passed.",
      Error: row.error !== undefined && figure(row.error.toString()),
      Seconds: row.seconds?.toString(),
      Defect: defect && defectLink(defect),
      Issue: issueLink(defect?.issue),
    }),
    ...(row.notes ?? []).map((note) => el("p", {}, note)),
    ...(row.rest ? checklist(row) : []),
    ...(row.workaround ? workaroundDetail(row.workaround) : []),
    ...part("Log", block(data.logs[row.log])),
    ...part("The node at fault", block(row.node)),
    ...part("Inputs", row.inputs?.length && inputTable(row.inputs)),
    ...part("Reproduce", ...(row.commands ?? []).map(copyable)),
  ];
}

function fileLink([name, contents]) {
  const href = `data:application/octet-stream;base64,${contents}`;
  return el("li", {}, contents ? el("a", { href, download: name.split("/").at(-1) }, name) : name);
}

const HOW_TO_RUN = { repository: "Run it", results: "Run it, from the results folder", page: "Run it, from the folder where you saved its files" };

function reproducerDetail(reproducer) {
  const origin = el("p", {}, `${plural(reproducer.nodes, "node")}, cut from `, breakable(reproducer.model), ". ",
    reproducer.url && el("a", { href: reproducer.url }, "See it in the repository."));
  const picture = reproducer.graph.length && el("div", { className: "scroll" }, drawing(reproducer.graph));
  return [
    ...part("Reproducer", origin, picture, reproducer.text && copyable(reproducer.text)),
    ...part("Its files", el("ul", {}, ...Object.entries(reproducer.files).map(fileLink))),
    ...part(HOW_TO_RUN[reproducer.place], ...reproducer.commands.map(copyable)),
  ];
}

// One item for each model that the defect's count includes.
function blockedModels(defect) {
  const places = new Map();
  const add = (name, place) => places.set(name, [...(places.get(name) ?? []), place]);
  const isCounted = (row) => row.subject !== "generated models" || defect.kept.includes(row.model.name);
  for (const row of defect.rows.filter(isCounted)) add(row.model.name, caseLink(row, row.column.name));
  for (const [name, variant] of defect.elsewhere) add(name, `${variant}, in another sweep`);
  const items = [...places].map(([name, its]) => el("li", {}, breakable(name), ": ", ...joined(its)));
  return items.length && el("ul", { id: "blocked" }, ...items);
}

function defectDetail(defect) {
  const diagnosis = defect.diagnosis ?? {};
  return [
    facts({
      Issue: issueLink(defect.issue) || "none",
      State: defect.closed && "Closed in this sweep.",
      Blocks: blocked(defect),
      Trigger: diagnosis.trigger?.join(", "),
      "Pass at fault": diagnosis.pass_at_fault,
      Workaround: diagnosis.workaround && breakable(diagnosis.workaround),
      Signature: defect.id,
    }),
    ...part("Error", block(defect.error)),
    ...part("The node at fault", block([diagnosis.node, diagnosis.values].filter(Boolean).join("\n"))),
    ...(defect.reproducer ? reproducerDetail(defect.reproducer) : part("Reproducer", el("p", {}, "None has been found."))),
    ...part("Run a model that shows it", defect.command && copyable(defect.command)),
    ...part("Models", blockedModels(defect)),
  ];
}

function askedDetail() {
  const defect = defects.get(asked("defect"));
  const row = rowOf(asked("model"), asked("on"));
  if (defect) return [defect.title, defectDetail(defect)];
  if (row) return [row.model.name, caseDetail(row)];
  const what = asked("defect") ? `the defect ${asked("defect")}` : `${asked("model")} on ${asked("on") || "no backend"}`;
  const why = `The link names ${what}, which is not in this file. It may be from the report of another night.`;
  return ["Not in this report", [el("p", {}, breakable(why))]];
}

function showDetail() {
  const dialog = byId("detail");
  if (!asked("defect") && !asked("model")) return dialog.close();
  const [title, body] = askedDetail();
  byId("detail-title").replaceChildren(breakable(title));
  byId("detail-body").replaceChildren(...body.filter(Boolean));
  if (!dialog.open) dialog.showModal();
  (dialogLinks()[history.state?.link] ?? byId("close")).focus();
  dialog.scrollTop = history.state?.top ?? 0;
}
