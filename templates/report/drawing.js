// A small drawing of a reproducer's graph. Each node stands below those that it reads from.
const BOX = { height: 26, rowGap: 24, columnGap: 12, letter: 7.4, padding: 18, longestName: 28 };

function boxesOf(graph) {
  const boxes = [];
  const madeBy = new Map();
  const read = new Set(graph.flatMap(([, inputs]) => inputs));
  const add = (label, kind, depth, sources) => {
    const text = label.length > BOX.longestName ? `…${label.slice(1 - BOX.longestName)}` : label;
    boxes.push({ text, kind, depth, sources, width: text.length * BOX.letter + BOX.padding });
    return boxes.at(-1);
  };
  for (const [operator, inputs, outputs] of graph) {
    const depth = Math.max(0, ...inputs.map((name) => madeBy.get(name)?.depth ?? 0)) + 1;
    for (const name of inputs) if (!madeBy.has(name)) madeBy.set(name, add(name, "tensor", depth - 1, []));
    const node = add(operator, "operator", depth, inputs.map((name) => madeBy.get(name)));
    for (const name of outputs) {
      madeBy.set(name, node);
      if (!read.has(name)) add(name, "tensor", depth + 1, [node]);
    }
  }
  return boxes;
}

// Returns the width of the widest row.
function placeBoxes(boxes) {
  const rows = [];
  for (const box of boxes) (rows[box.depth] ??= []).push(box);
  const widthOf = (row) => row.reduce((sum, box) => sum + box.width + BOX.columnGap, 0);
  const width = Math.max(...rows.filter(Boolean).map(widthOf));
  rows.forEach((row, depth) => {
    let left = (width - widthOf(row) + BOX.columnGap) / 2;
    for (const box of row) {
      Object.assign(box, { left, middle: left + box.width / 2, top: 1 + depth * (BOX.height + BOX.rowGap) });
      left += box.width + BOX.columnGap;
    }
  });
  return width;
}

// An edge that passes a row bends aside, or it would hide behind that row's boxes.
function edge(source, box) {
  const start = source.top + BOX.height;
  const bend = box.depth - source.depth > 1 ? -100 : 0;
  const between = (start + box.top) / 2;
  const d = `M${source.middle},${start} C${source.middle + bend},${between} ${box.middle + bend},${between} ${box.middle},${box.top}`;
  return shape("path", { d, class: "edge" });
}

function drawing(graph) {
  const boxes = boxesOf(graph);
  const margin = 45;
  const width = placeBoxes(boxes) + 2 * margin;
  const height = Math.max(...boxes.map((box) => box.top)) + BOX.height + 2;
  const label = `The reproducer's graph: ${graph.map(([operator]) => operator).join(", ")}`;
  const picture = shape("svg", { viewBox: `${-margin} 0 ${width} ${height}`, width, height, class: "graph", role: "img", "aria-label": label });
  picture.append(...boxes.flatMap((box) => box.sources.map((source) => edge(source, box))));
  for (const box of boxes) {
    const corner = box.kind === "tensor" ? BOX.height / 2 : 4;
    picture.append(shape("g", { class: box.kind },
      shape("rect", { x: box.left, y: box.top, width: box.width, height: BOX.height, rx: corner }),
      shape("text", { x: box.middle, y: box.top + 17, "text-anchor": "middle" }, box.text)));
  }
  return picture;
}
