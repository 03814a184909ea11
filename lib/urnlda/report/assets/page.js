"use strict";
// Titles are users' text. They enter the page as text nodes only, and Plotly's labels escaped.

const ITEMS_SHOWN = 15;
const FLAGS = {
  duplicate: "nearly the same as a larger topic",
  spare: "hardly used",
  junk: "its top items share users no more than by chance",
};
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const topics = [...data.topics].sort((a, b) => b.share - a.share || a.id - b.id);
const topicOf = new Map(topics.map((topic) => [topic.id, topic]));
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);
const percent = (share) => `${(100 * share).toFixed(share < 0.01 ? 2 : 1)}%`;
const nameOf = (item) => data.names[item][1] || data.names[item][0];
const plain = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();

let chosen = topics[0];
let matches = new Set();
let searchable;

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

// At balance 0 by probability, and at 1 by probability over the item's popularity.
function ranked(topic, balance) {
  const rows = topic.items.map((item, at) => {
    const probability = topic.probabilities[at];
    return { item, probability, score: probability / data.tokens[item] ** balance };
  });
  return rows.sort((a, b) => b.score - a.score || a.item - b.item);
}

function labelOf(topic) {
  topic.label ??= ranked(topic, 0).slice(0, 3).map((row) => nameOf(row.item)).join(" · ");
  return topic.label || "(no items)";
}

function showTopic() {
  const facts = [`${percent(chosen.share)} of activity`, `${chosen.size.toLocaleString("en")} items`];
  if (chosen.npmi !== null) facts.push(`coherence (NPMI) ${chosen.npmi.toFixed(2)}`);
  if (chosen.flag) facts.push(`${chosen.flag}: ${FLAGS[chosen.flag]}`);
  byId("topic-title").textContent = `Topic ${chosen.id}`;
  byId("topic-facts").textContent = facts.join(" · ");
  const all = ranked(chosen, Number(byId("balance").value));
  const further = all.slice(ITEMS_SHOWN).filter((row) => matches.has(row.item)).slice(0, 5);
  const rows = [...all.slice(0, ITEMS_SHOWN), ...further];
  const longest = Math.max(...rows.map((row) => row.probability));
  byId("items").replaceChildren(...rows.map(({ item, probability }) => {
    const line = element("li", element("bdi", nameOf(item)), element("small", percent(probability)));
    line.style.setProperty("--bar", `${(100 * probability) / longest}%`);
    line.classList.toggle("match", matches.has(item));
    line.title = data.names[item][0];
    return line;
  }));
}

function choose(topic) {
  chosen = topic;
  byId("topics").value = topic.id;
  showTopic();
  if (byId("map").data) Plotly.restyle("map", marks([topic], "x", "y", "marker.size"), 1);
}

function search() {
  const words = plain(byId("search").value).split(/\s+/).filter(Boolean);
  let listed = topics.map((topic) => ({ topic, text: `${percent(topic.share)} · ${labelOf(topic)}` }));
  matches = new Set();
  byId("found").textContent = "All topics, from the largest";
  if (words.length) {
    searchable ??= data.names.map((name) => plain(name.join(" ")));
    searchable.forEach((text, item) => words.every((word) => text.includes(word)) && matches.add(item));
    listed = topics.flatMap((topic) => {
      const hits = ranked(topic, 0).filter((row) => matches.has(row.item));
      const mass = topic.share * hits.reduce((sum, row) => sum + row.probability, 0);
      return hits.length ? [{ topic, mass, text: hits.slice(0, 3).map((row) => nameOf(row.item)).join(" · ") }] : [];
    }).sort((a, b) => b.mass - a.mass);
    byId("found").textContent = matches.size
      ? `Items: ${matches.size}. Topics: ${listed.length}.`
      : "No item on this page matches. The item_topics table has them all.";
  }
  byId("topics").replaceChildren(...listed.map(({ topic, text }) => new Option(`#${topic.id} · ${text}`, topic.id)));
  choose(listed[0]?.topic ?? chosen);
}

function link(id) {
  const topic = topicOf.get(id);
  if (!topic) return element("bdi", `#${id} ${data.ended[id] ?? ""}`);
  const button = element("button", `#${id} `, element("bdi", labelOf(topic)));
  button.onclick = () => {
    choose(topic);
    byId("topic-title").focus();
  };
  return button;
}

function listFlagsAndChanges() {
  byId("flagged").append(...topics.filter((topic) => topic.flag).map((topic) => {
    const twin = topic.flag === "duplicate" ? [` (like #${topic.nearest})`] : [];
    return element("li", element("b", topic.flag), link(topic.id), ...twin);
  }));
  byId("changes")?.append(...data.changes.map(([change, now, before]) => {
    const parts = {
      born: () => [link(now)],
      split: () => [link(now), ` from #${before}`],
      merged: () => [link(before), " into ", link(now)],
      retired: () => [link(before)],
    };
    return element("li", element("b", change), ...parts[change]());
  }));
}

function marks(some, ...names) {
  const widest = Math.max(9, Math.min(64, 260 / Math.sqrt(topics.length)));
  const values = {
    x: (topic) => topic.point[0],
    y: (topic) => topic.point[1],
    "marker.size": (topic) => Math.max(4, widest * Math.sqrt(topic.share / topics[0].share)),
  };
  return Object.fromEntries(names.map((name) => [name, [some.map(values[name])]]));
}

function drawCharts() {
  const escaped = (text) => text.replace(/[&<>]/g, (letter) => `&#${letter.charCodeAt(0)};`);
  const options = { displayModeBar: false, responsive: true };
  const font = { family: "system-ui, sans-serif", size: 11, color: colour("--quiet") };
  const bubbles = (some, marker) => {
    const { x, y, "marker.size": size } = marks(some, "x", "y", "marker.size");
    return { x: x[0], y: y[0], mode: "markers", marker: { ...marker, size: size[0] } };
  };
  const all = {
    ...bubbles(topics, { color: topics.map((topic) => colour(topic.flag ? "--flag" : "--accent")), opacity: 0.3 }),
    ...(topics.length <= 100 && { mode: "markers+text", text: topics.map((topic) => `${topic.id}`) }),
    textfont: { color: colour("--ink") },
    hoverinfo: "text",
    hovertext: topics.map((topic) => [`#${topic.id}`, ...labelOf(topic).split(" · ")].map(escaped).join("<br>")),
  };
  const ring = { ...bubbles([chosen], { color: "transparent", opacity: 1, line: { width: 3, color: colour("--ink") } }), hoverinfo: "skip" };
  const axis = () => ({ visible: false, range: [-0.12, 1.12], fixedrange: true });
  const edges = { l: 0, r: 0, t: 0, b: 0 };
  Plotly.newPlot("map", [all, ring], { xaxis: axis(), yaxis: axis(), margin: edges, font, showlegend: false, hoverlabel: { bgcolor: "#fff", align: "left" } }, options);
  byId("map").on("plotly_click", ({ points }) => choose(topics[points[0].pointIndex]));

  const curve = { x: Object.keys(data.trace).map(Number), y: Object.values(data.trace), mode: "lines+markers", marker: { size: 4 }, line: { color: colour("--accent") } };
  const titled = (text) => ({ title: { text }, fixedrange: true, zeroline: false, automargin: true });
  Plotly.newPlot("trace", [curve], { xaxis: titled("sweep"), yaxis: titled("log-likelihood per token"), margin: { ...edges, t: 12, r: 8 }, font }, options);
}

byId("search").oninput = search;
byId("balance").oninput = showTopic;
byId("topics").onchange = (event) => choose(topicOf.get(Number(event.target.value)));
search();
listFlagsAndChanges();
