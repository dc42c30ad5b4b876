"use strict";
// The data, and making elements. Text is appended as text, and never parsed as HTML.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (rate) => (rate === null ? "–" : `${rate.toFixed(1)}%`);
const shortTime = (time) => new Date(time).toISOString().slice(0, 16).replace("T", " ");
const joined = (nodes) => nodes.flatMap((node) => [", ", node]).slice(1);
const compare = (one, other) => (one < other ? -1 : Number(one > other));

function el(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const figure = (text) => el("span", { className: "figure" }, text);

// A long name may break after its separators, and so need not break inside a word. A figure such as 1.5e-7 stays whole.
function breakable(text) {
  const pieces = (part) => part.split(/(?<=[/_]|::)|(?<=\D)(?=\.\w)/).flatMap((piece) => [piece, el("wbr", {})]);
  const parts = text.split(/((?<![\w.-])-?\d[\d.]{0,20}e[+-]?\d{1,3}\b)/);
  return el("span", {}, ...parts.flatMap((part, place) => (place % 2 ? figure(part) : pieces(part))));
}

// On a narrow screen a row is a card, in which each cell shows its label.
function labelled(label, properties, ...children) {
  const cell = el("td", properties, ...children);
  cell.dataset.label = label;
  return cell;
}

function issueLink(issue) {
  if (!issue) return "";
  return data.issues ? el("a", { href: `${data.issues}/${issue}` }, `#${issue}`) : `#${issue}`;
}

function blocked(defect) {
  const counts = { model: defect.real_models, "operator test": defect.operator_tests, "generated model": defect.generated };
  const parts = Object.entries(counts).filter(([, count]) => count);
  return parts.map(([noun, count]) => plural(count, noun)).join(" and ");
}

const defects = new Map(data.defects.map((defect, rank) => [defect.id, Object.assign(defect, { rank, rows: [] })]));
data.models = data.models.map(([name, source, subject, type]) => ({ name, source, subject, type, rows: [] }));
const modelsByName = new Map(data.models.map((model) => [model.name, model]));
const rowOf = (model, column) => modelsByName.get(model)?.rows.find((row) => row.column.name === column);
for (const row of data.rows) {
  row.model = data.models[row.model];
  row.column = data.columns[row.column];
  row.backend = row.column.backend;
  row.precision = row.column.precision;
  row.subject = row.model.subject;
  row.model.rows.push(row);
  for (const { signature } of [row, ...(row.rest?.hidden ?? [])]) defects.get(signature)?.rows.push(row);
}
