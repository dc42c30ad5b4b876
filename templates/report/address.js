// The view is all in the address, after its #. Everything on the page is drawn from there.
const view = () => new URLSearchParams(location.hash.slice(1));
const asked = (name) => view().get(name) ?? "";

function addressWith(changes) {
  const next = view();
  for (const [name, value] of Object.entries(changes)) {
    if (value) next.set(name, value);
    else next.delete(name);
  }
  return `#${next}`;
}

const openers = []; // what had the focus when each entry was left
const dialogLinks = () => [...byId("detail-body").querySelectorAll("a")];

// The entry that is left keeps its place in the open dialog, for Back.
function go(changes, { replace = false } = {}) {
  const address = addressWith(changes);
  if (address === `#${view()}`) return;
  const place = { top: byId("detail").scrollTop, link: dialogLinks().indexOf(document.activeElement), opener: openers.length };
  if (!replace) openers.push(document.activeElement);
  if (!replace) history.replaceState(place, "");
  history[replace ? "replaceState" : "pushState"]({}, "", address);
  render();
}

// The keyboard goes where the eye goes.
function jumpTo(id, focused = id) {
  byId(id).scrollIntoView();
  byId(focused).focus({ preventScroll: true });
}

// A real link, so that it can be copied or opened in a new tab.
function link(changes, properties, ...children) {
  const node = el("a", { href: addressWith(changes), ...properties }, ...children);
  node.onpointerenter = node.onfocus = () => (node.href = addressWith(changes));
  node.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
    if (node.jumpsTo) jumpTo(node.jumpsTo);
  };
  return node;
}

const NO_DETAIL = { defect: "", model: "", on: "" };
const caseLink = (row, ...children) => link({ ...NO_DETAIL, model: row.model.name, on: row.column.name }, {}, ...children);
const defectLink = (defect) => link({ ...NO_DETAIL, defect: defect.id }, {}, breakable(defect.title));
