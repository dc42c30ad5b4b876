// The pass rates over time. The arrow keys and the pointer choose a sweep, whose values the legend then gives.
const COLOURS = ["#2f81f7", "#d2691e", "#a371f7", "#1b9e77", "#db61a2", "#8b949e", "#b59a00", "#17a2b8"];
const DASHES = ["", "6 3", "2 3"];
const LINE_GAP = 4;
const PLOT = { left: 46, right: 14, top: 14, bottom: 170, height: 196 };
const times = [...new Set(data.trend.flatMap((series) => series.points.map(([time]) => time)))];
times.sort((one, other) => Date.parse(one) - Date.parse(other));
let chosenSweep = times.length - 1;

// Lines that would lie on each other are moved apart by their width.
function freeHeight(taken, wanted) {
  for (let step = 0; ; step++) {
    const height = wanted + Math.ceil(step / 2) * LINE_GAP * (step % 2 ? 1 : -1);
    if (taken.every((other) => Math.abs(other - height) >= LINE_GAP - 0.01)) return height;
  }
}

function drawSeries(chart, x, y) {
  const taken = times.map(() => []);
  data.trend.forEach((series, position) => {
    const colour = COLOURS[position % COLOURS.length];
    const dashes = DASHES[Math.floor(position / COLOURS.length) % DASHES.length];
    const places = series.points.map(([time, rate]) => {
      const index = times.indexOf(time);
      taken[index].push(freeHeight(taken[index], y(rate)));
      return [x(index), taken[index].at(-1)];
    });
    chart.append(shape("polyline", { points: places.join(" "), fill: "none", stroke: colour, "stroke-width": 2, "stroke-dasharray": dashes }));
    chart.append(...places.map(([cx, cy]) => shape("circle", { cx, cy, r: times.length > 40 ? 1.5 : 3, fill: colour })));
  });
}

function showLegend() {
  const time = times[chosenSweep];
  const values = data.trend.map((series, position) => {
    const point = series.points.findLast(([other]) => Date.parse(other) <= Date.parse(time));
    const mark = el("b", { style: `color: ${COLOURS[position % COLOURS.length]}` }, "● ");
    return el("li", {}, mark, `${series.lane} ${series.precision}, ${series.subject}: `, el("b", {}, percent(point?.[1] ?? null)));
  });
  byId("legend").replaceChildren(el("p", { className: "quiet" }, `As of ${shortTime(time)} UTC`), el("ul", {}, ...values));
}

function showChart() {
  const holder = byId("history");
  if (!times.length) {
    holder.removeAttribute("tabindex");
    holder.replaceChildren(el("p", { className: "quiet" }, "No whole sweep has a pass rate yet."));
    return;
  }
  const width = holder.clientWidth;
  const span = width - PLOT.left - PLOT.right;
  const x = (index) => PLOT.left + span * (times.length > 1 ? index / (times.length - 1) : 0.5);
  const y = (rate) => PLOT.bottom - (rate / 100) * (PLOT.bottom - PLOT.top);
  const chart = shape("svg", { viewBox: `0 0 ${width} ${PLOT.height}`, "aria-hidden": true });
  for (const rate of [0, 25, 50, 75, 100]) {
    chart.append(shape("line", { x1: PLOT.left - 4, x2: width, y1: y(rate), y2: y(rate), class: "grid" }));
    chart.append(shape("text", { x: PLOT.left - 10, y: y(rate) + 4, "text-anchor": "end" }, `${rate}%`));
  }
  chart.append(shape("text", { x: width, y: PLOT.height - 4, "text-anchor": "end" }, shortTime(times.at(-1)).slice(0, 10)));
  if (times.length > 1) chart.append(shape("text", { x: PLOT.left, y: PLOT.height - 4 }, shortTime(times[0]).slice(0, 10)));
  const cursor = shape("line", { y1: PLOT.top - 6, y2: PLOT.bottom + 6, class: "cursor" });
  chart.append(cursor);
  drawSeries(chart, x, y);
  holder.replaceChildren(chart);

  const choose = (index) => {
    chosenSweep = Math.max(0, Math.min(times.length - 1, index));
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, x(chosenSweep));
    showLegend();
  };
  holder.onpointermove = (event) => {
    const across = event.clientX - holder.getBoundingClientRect().left - PLOT.left;
    choose(Math.round((across / span) * (times.length - 1)));
  };
  holder.onkeydown = (event) => {
    const index = { ArrowLeft: chosenSweep - 1, ArrowRight: chosenSweep + 1, Home: 0, End: Infinity }[event.key];
    if (index === undefined) return;
    event.preventDefault();
    choose(index);
  };
  choose(chosenSweep);
}
