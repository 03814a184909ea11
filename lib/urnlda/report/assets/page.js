const STEPS = { topics: 300, items: 15, products: 30 };
const FLAGS = {
  background: "It holds what fits no other topic.",
  duplicate: "It is nearly the same as a larger topic:",
  spare: "It is hardly used, and is noise.",
  junk: "It is unsteady or incoherent, and predicts nothing of withheld pairs.",
  hidden: "The curation file keeps it out of profiles and recommendations.",
};
const plain = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f'‘’ʼ`´"“”]/g, "").toLowerCase();
const titleOf = (item) => data.names[item][1] || data.names[item][0];
const badges = (topic) => topic.flags.map((flag) => styled("flag", "span", flag));
const idOf = (item) => element("small", data.names[item][1] ? data.names[item][0] : "");

let chosen = topics[0];
let matches = new Set();
let listed = topics;
let topicsShown = STEPS.topics;
let itemsShown = STEPS.items;
let searchable;

// At balance 0 as in topic_items, and at 1 by probability over the item's popularity.
function ranked(topic, balance) {
  const rows = topic.items.map((item, at) => ({ item, at, probability: topic.probabilities[at] }));
  const score = ({ item, probability }) => probability / data.tokens[item] ** balance;
  return balance ? rows.sort((a, b) => score(b) - score(a)) : rows;
}

function showItems() {
  const all = ranked(chosen, Number(byId("balance").value));
  const rows = all.filter((row, at) => at < itemsShown || matches.has(row.item));
  byId("items").replaceChildren(...rows.map(({ item, at, probability }) => {
    const line = element("li", element("small", `${at + 1}`), element("bdi", titleOf(item)), idOf(item), element("span", `${Number((100 * probability).toPrecision(3))}%`));
    line.style.setProperty("--bar", `${(100 * probability) / chosen.probabilities[0]}%`);
    line.classList.toggle("match", matches.has(item));
    return line;
  }));
  byId("more-items").hidden = rows.length === all.length;
  const isCut = rows.length === all.length && all.length < chosen.size;
  byId("items-note").textContent = isCut ? `These are the first ${number(all.length)}. The topic_items table has all ${number(chosen.size)}.` : "";
}

function choose(topic) {
  chosen.bubble.classList.remove("chosen");
  [chosen, itemsShown] = [topic, STEPS.items];
  topic.bubble.classList.add("chosen");
  const facts = [`${percent(topic.share)} of activity`, counted(topic.size, "item")];
  if (topic.users !== null) facts.unshift(`Audience: ${counted(topic.users, "user")}`);
  if (topic.npmi !== null) facts.push(`coherence (NPMI) ${topic.npmi.toFixed(2)}`);
  if (topic.steadiness !== null) facts.push(`steadiness ${topic.steadiness.toFixed(2)}`);
  byId("topic-title").replaceChildren(link(topic.id));
  byId("topic-facts").textContent = facts.join(" · ");
  byId("topic-flags").replaceChildren(...topic.flags.flatMap((flag) => [styled("flag", "span", flag), ` ${FLAGS[flag]} `, flag === "duplicate" ? link(topic.nearest) : ""]));
  byId("trend").replaceChildren(trendChart(topic));
  showItems();
  markChosen();
}

function markChosen() {
  for (const each of byId("topics").querySelectorAll("a")) each.ariaCurrent = each.hash === `#topic=${chosen.id}` ? "true" : null;
}

function open(id) {
  id = topicOf.has(id) ? id : data.changes.find(([change, , before]) => change === "merged" && before === id)?.[1] ?? id;
  if (!topicOf.has(id)) {
    byId("found").textContent = `This run has no topic ${id}.`;
    return;
  }
  choose(topicOf.get(id));
  const { top } = byId("detail").getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) byId("detail").scrollIntoView();
}

function showTopics() {
  byId("topics").replaceChildren(...listed.slice(0, topicsShown).map((topic) => {
    const row = link(topic.id);
    row.append(...badges(topic), styled("share", "span", percent(topic.share)));
    return element("li", row);
  }));
  byId("more-topics").hidden = listed.length <= topicsShown;
  markChosen();
}

// [topic, weight], from the heaviest.
function homesOf(item) {
  const flat = data.homes[item];
  return flat.flatMap((place, at) => (at % 2 ? [] : [[data.topics[place], flat[at + 1] / 1000]]));
}

function product(item) {
  const homes = homesOf(item).map(([topic, weight]) => element("li", link(topic.id), styled("share", "span", percent(weight))));
  const note = data.tokens[item] ? "" : styled("flag", "span", "no events: placed by the graph");
  return element("li", element("bdi", titleOf(item)), " ", idOf(item), note, element("ul", ...homes));
}

function findItems(query, words) {
  searchable ??= data.names.map((name) => plain(name.join(" ")));
  const found = [...searchable.keys()].filter((item) => words.every((word) => searchable[item].includes(word)));
  const isExact = (item) => data.names[item].some((text) => text.length < query.length + 9 && plain(text) === query);
  const exact = new Set(found.filter(isExact));
  return [...exact, ...found.filter((item) => !exact.has(item))];
}

// Those of that number or name, and then those that hold most of these items.
function findTopics(query, words, items) {
  const mass = new Map();
  for (const item of items) {
    for (const [topic, weight] of homesOf(item)) if (weight >= 0.1) mass.set(topic, (mass.get(topic) ?? 0) + weight * (data.tokens[item] || 1));
  }
  const numbered = topicOf.get(Number(/^(?:topic\s*)?#?(\d+)$/.exec(query)?.[1]));
  const named = topics.filter((topic) => words.every((word) => plain(topic.name).includes(word)));
  return [...new Set([numbered, ...named, ...[...mass.keys()].sort((a, b) => mass.get(b) - mass.get(a))])].filter(Boolean);
}

function search() {
  const query = plain(byId("search").value).trim();
  const [words, flag] = [query.split(/\s+/), byId("filter").value];
  const passes = { all: () => true, none: (topic) => !topic.flags.length }[flag] ?? ((topic) => topic.flags.includes(flag));
  const items = query ? findItems(query, words) : [];
  listed = (query ? findTopics(query, words, items) : topics).filter(passes);
  [matches, topicsShown] = [new Set(items), query ? 8 : STEPS.topics];
  const said = [query ? `${counted(listed.length, "topic")} and ${counted(items.length, "item")}.` : `${counted(listed.length, "topic")}, from the largest.`];
  if (items.length > STEPS.products) said.push(`The first ${STEPS.products} items are shown.`);
  if (query && data.names.length < data.catalogue) {
    said.push(`This page has only ${number(data.names.length)} of the ${number(data.catalogue)} items. The item_topics table has them all.`);
  }
  byId("found").textContent = said.join(" ");
  byId("products").replaceChildren(...items.slice(0, STEPS.products).map(product));
  showTopics();
  choose(listed[0] ?? chosen);
}

function offerFilters() {
  const option = (value, text, some) => (some.length ? [new Option(`${text} (${number(some.length)})`, value)] : []);
  byId("filter").append(
    ...option("all", "all topics", topics),
    ...option("none", "those with no flag", topics.filter((topic) => !topic.flags.length)),
    ...Object.keys(FLAGS).flatMap((flag) => option(flag, flag, topics.filter((topic) => topic.flags.includes(flag)))),
  );
}

function followLink() {
  const id = /^#topic=(\d+)$/.exec(location.hash)?.[1];
  if (id) open(Number(id));
}

byId("search").oninput = byId("filter").onchange = search;
byId("balance").oninput = showItems;
byId("more-items").onclick = () => {
  itemsShown += 3 * STEPS.items;
  showItems();
};
byId("more-topics").onclick = () => {
  topicsShown += STEPS.topics;
  showTopics();
};
document.onclick = ({ target }) => {
  if (target.dataset.topic) location.hash = `topic=${target.dataset.topic}`;
  // A link to the topic that the address already names would change nothing.
  if (target.dataset.topic || target.closest("a")?.hash === location.hash) followLink();
};
onhashchange = followLink;
drawMap();
drawTrace();
offerFilters();
search();
listChanges();
followLink();
