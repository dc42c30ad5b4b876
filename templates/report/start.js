// Drawing the view that the address names, and wiring the controls to the address.
let drawnTables = null;

// The tables stay as they are while only the dialog changes, so that the keyboard returns to its place in them.
function render() {
  const tables = addressWith(NO_DETAIL);
  if (tables !== drawnTables) {
    drawnTables = tables;
    const focused = document.activeElement.id;
    if (byId("search").value !== asked("q")) byId("search").value = asked("q");
    for (const name of FILTERS) byId(name).value = asked(name);
    const fits = rowTest();
    showDefects(fits);
    showModels(fits);
    fitTables();
    byId(focused)?.focus({ preventScroll: true });
  }
  showDetail();
}

function jumpToRows() {
  const isOfDefects = [...view().keys()].every((name) => ["all", "defects-by", ...Object.keys(NO_DETAIL)].includes(name));
  jumpTo(isOfDefects ? "defects" : "cases");
}

for (const name of FILTERS) {
  const values = [...new Set([...data.rows.map((row) => row[name]), asked(name)].filter(Boolean))].sort();
  byId(name).append(el("option", { value: "" }, "all"), ...values.map((value) => el("option", {}, value)));
  byId(name).onchange = () => go({ [name]: byId(name).value, page: "" });
}

// All the keys of one search are one step for Back.
let isTyping = false;
byId("search").oninput = () => {
  go({ q: byId("search").value, page: "" }, { replace: isTyping });
  isTyping = true;
};
byId("search").onblur = () => (isTyping = false);
byId("filters").onsubmit = (event) => event.preventDefault();
byId("more-signatures").onclick = () => go({ all: asked("all") ? "" : "1" });
byId("detail").onclose = () => byId("detail").open || go(NO_DETAIL);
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
window.onpopstate = () => {
  const tablesChanged = addressWith(NO_DETAIL) !== drawnTables;
  isTyping = false;
  render();
  if (!byId("detail").open) openers[history.state?.opener]?.focus({ preventScroll: true });
  if (tablesChanged && !history.state && addressWith(NO_DETAIL) !== "#") jumpToRows(); // the address was pasted
};
window.onresize = () => {
  showChart();
  fitTables();
};
for (const skip of document.querySelectorAll(".skip-link")) {
  skip.onclick = (event) => {
    event.preventDefault();
    jumpTo(skip.hash.slice(1));
  };
}

showNotices();
showChanges();
showRates();
showStages();
showWayForward();
showRules();
showChart();
render();

// A link to a filtered view opens on its rows. After a reload or Back, the browser restores the place itself.
const isFresh = performance.getEntriesByType("navigation")[0]?.type === "navigate";
if (isFresh && addressWith(NO_DETAIL) !== "#") jumpToRows();
