// The pass rates over time. The arrow keys and the pointer choose a sweep, whose values the legend then gives.
const COLOURS = ["#2f81f7", "#d2691e", "#a371f7", "#1b9e77", "#db61a2", "#8b949e", "#b59a00", "#17a2b8"];
const DASH = 5;
const CLOSE = 2; // points of a percentage, which are about a line's width
const MOST_RINGS = 5;
const PLOT = { left: 46, right: 14, top: 14, bottom: 170, height: 196 };
const times = [...new Set(data.trend.flatMap((series) => series.points.map(([time]) => time)))];
times.sort((one, other) => Date.parse(one) - Date.parse(other));
let chosenSweep = times.length - 1;

const rateAt = data.trend.map((series) => new Map(series.points));
const areClose = (one, other, time) => Math.abs(rateAt[one].get(time) - rateAt[other].get(time)) < CLOSE;

// Every point stands at its value. A line that lies on earlier ones has gaps, through which those show.
function strokeOf(position) {
  const isUnder = (other) => times.some((time) => areClose(position, other, time));
  const under = [...Array(position).keys()].filter(isUnder).length;
  const gap = DASH * Math.max(under, Math.floor(position / COLOURS.length));
  return { fill: "none", stroke: COLOURS[position % COLOURS.length], "stroke-width": 2, "stroke-dasharray": gap ? `${DASH} ${gap}` : "" };
}
const strokes = data.trend.map((_, position) => strokeOf(position));

// A point that later ones lie on is larger, and shows as a ring around them.
function radiusOf(position, time) {
  const over = data.trend.filter((_, other) => other > position && areClose(position, other, time)).length;
  const [least, step] = times.length > 40 ? [1.5, 0.5] : [3, 1.5];
  return least + step * Math.min(over, MOST_RINGS);
}

function drawSeries(chart, x, y) {
  const placesOf = (series) => series.points.map(([time, rate]) => ({ time, cx: x(times.indexOf(time)), cy: y(rate) }));
  const places = data.trend.map(placesOf);
  places.forEach((its, position) => {
    chart.append(shape("polyline", { points: its.map(({ cx, cy }) => [cx, cy]).join(" "), ...strokes[position] }));
  });
  places.forEach((its, position) => {
    chart.append(...its.map(({ time, cx, cy }) => shape("circle", { cx, cy, r: radiusOf(position, time), fill: strokes[position].stroke })));
  });
}

function showLegend() {
  const time = times[chosenSweep];
  const values = data.trend.map((series, position) => {
    const point = series.points.findLast(([other]) => Date.parse(other) <= Date.parse(time));
    const mark = shape("svg", { width: 60, height: 6, "aria-hidden": true }, shape("path", { d: "M0,3 H60", ...strokes[position] }));
    return el("li", {}, mark, `${series.lane} ${series.precision}, ${series.subject === "all" ? "models and operator tests together" : series.subject}: `, el("b", {}, percent(point?.[1] ?? null)));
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
