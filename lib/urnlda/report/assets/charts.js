const MAP_SIDE = 400;
const MAP_LABELS = 200;

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// `points` are [x, y, label], by rising x.
function lineChart(points, title, format, low) {
  const [left, right, top, bottom] = [46, 392, 22, 92];
  const ys = points.map(([, y]) => y);
  const [least, most] = [low ?? Math.min(...ys), Math.max(...ys)];
  const [first, last] = [points[0], points.at(-1)];
  const across = (x) => left + ((right - left) * (x - first[0])) / (last[0] - first[0] || 1);
  const up = (y) => bottom - ((bottom - top) * (y - least)) / (most - least || 1);
  const text = (x, y, anchor, words) => shape("text", { x, y, "text-anchor": anchor }, words);
  return shape(
    "svg", { viewBox: "0 0 400 112", role: "img", "aria-label": `${title}, ending at ${format(last[1])}`, class: "chart" },
    text(0, 10, "start", title),
    shape("path", { d: `M${left} ${top}H${right}M${left} ${bottom}H${right}`, class: "grid" }),
    text(left - 5, top + 4, "end", format(most)), text(left - 5, bottom + 4, "end", format(least)),
    text(left, 108, "start", first[2]), text(right, 108, "end", last[2]),
    shape("polyline", { points: points.map(([x, y]) => `${across(x)},${up(y)}`).join(" ") }),
    ...points.map(([x, y, label]) => shape("circle", { cx: across(x), cy: up(y), r: 2 }, shape("title", {}, `${label}: ${format(y)}`))),
  );
}

// The largest topics get their names first, wherever those cover no other.
function drawMap() {
  const at = (topic) => topic.point.map((value) => MAP_SIDE * (0.08 + 0.84 * value));
  const widest = Math.max(5, Math.min(28, 110 / Math.sqrt(topics.length)));
  const largest = Math.max(topics[0].share, 1e-9);
  const bubbles = topics.map((topic) => {
    const [cx, cy] = at(topic);
    const r = Math.max(2, widest * Math.sqrt(Math.min(topic.share / largest, 1)));
    const attributes = { cx, cy, r, "data-topic": topic.id, class: topic.flags.length ? "flagged" : "" };
    return (topic.bubble = shape("circle", attributes, shape("title", {}, `${topic.name} #${topic.id}`)));
  });
  const placed = [];
  const labels = [...topics].sort((a, b) => b.share - a.share).slice(0, MAP_LABELS).flatMap((topic) => {
    const term = topic.name.split(", ").find((each) => !placed.some((other) => other.term === each)) ?? topic.name;
    const words = [...term].length > 20 ? `${[...term].slice(0, 19).join("")}…` : term;
    const half = 2.9 * words.length + 3;
    const [x, y] = [Math.min(Math.max(at(topic)[0], half), MAP_SIDE - half), at(topic)[1]];
    if (placed.some((other) => Math.abs(other.x - x) < other.half + half && Math.abs(other.y - y) < 14)) return [];
    placed.push({ x, y, half, term });
    return [shape("text", { x, y: y + 3, "text-anchor": "middle", "data-topic": topic.id }, words)];
  });
  const frame = { viewBox: `0 0 ${MAP_SIDE} ${MAP_SIDE}`, role: "img", "aria-label": "A map of the topics in the list" };
  byId("map").append(shape("svg", frame, ...bubbles, ...labels));
}

function drawTrace() {
  const points = Object.entries(data.trace).map(([sweep, value]) => [Number(sweep), value, `sweep ${sweep}`]);
  byId("trace").append(lineChart(points, "Log-likelihood per token", (value) => value.toFixed(2)));
}

function trendChart(topic) {
  if (data.periods.length < 2) return "";
  const points = data.periods.map((day, at) => [Date.parse(day), topic.trend[at], day]);
  return lineChart(points, `Share of each ${data.period}'s activity`, percent, 0);
}
