"use strict";
// The run's data, and the small parts that every view is built from.
// Titles and names are users' text. They enter the page as text nodes only.

const LIMITS = /* limits */ {}; // page.py fills them in.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const isRest = (topic) => topic.flags.includes("background");
const bySize = (a, b) => b.share - a.share || a.id - b.id;
const topics = [...data.topics].sort((a, b) => isRest(a) - isRest(b) || bySize(a, b));
const themes = [...data.themes].sort(bySize);
const topicOf = new Map(topics.map((topic) => [topic.id, topic]));
const themeOf = new Map(themes.map((theme) => [theme.id, theme]));
const COLOURS = ["#2f66d0", "#d9662b", "#1f9470", "#b8438f", "#b58a00", "#7456c8", "#cf3f4a", "#1492b3", "#6b9423", "#96613d", "#4c6582", "#dd6f9a"];

for (const topic of topics) Object.assign(topic, { kind: "topic", colour: isRest(topic) ? "#8792a4" : COLOURS[0] });
themes.forEach((theme, at) => {
  const colour = COLOURS[at % COLOURS.length];
  Object.assign(theme, { kind: "theme", colour, flags: [], topics: theme.topics.map((place) => data.topics[place]).sort(bySize) });
  for (const topic of theme.topics) Object.assign(topic, { theme, colour });
});

// The page opens on themes only if there are several, and they at least halve the list of topics.
const OPENING = themes.length > 1 && 2 * themes.length <= topics.filter(({ theme }) => theme).length ? "themes" : "topics";

const percent = (share) => (share > 0 && share < 5e-5 ? "<0.01%" : `${(100 * share).toFixed(share > 0 && share < 0.01 ? 2 : 1)}%`);
const finePercent = (share) => `${Number((100 * share).toPrecision(3))}%`;
const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const DAY = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short", year: "numeric", timeZone: "UTC" });
const day = (text) => DAY.format(Date.parse(text));
const joined = (parts, between = ", ") => parts.flatMap((part, at) => (at ? [between, part] : [part]));
const titleOf = (item) => data.names[item][1] || data.names[item][0];
const idOf = (item) => element("small", data.names[item][1] ? data.names[item][0] : "");
const shareOf = (some) => percent(sum(some.map(({ share }) => share)));

// Tells, for each flag, how many of these topics have it and how large they are.
function flagged(some) {
  return [...new Set(some.flatMap(({ flags }) => flags))].sort().map((flag) => {
    const own = some.filter(({ flags }) => flags.includes(flag));
    return `${number(own.length)} ${flag} (${shareOf(own)})`;
  });
}

const inclusions = (some) => (flagged(some).length ? ` That includes ${flagged(some).join(", ")}.` : "");
const badges = (texts) => texts.flatMap((text) => [" ", styled("flag", "span", text)]);

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function styled(className, tag, ...children) {
  return Object.assign(element(tag, ...children), { className });
}

// A view is { topic, theme, item, q, show, section }, any of which may be missing.
function addressOf(view) {
  return `#${new URLSearchParams(Object.entries(view).filter(([key, value]) => (value ?? "") !== "" && !(key === "show" && value === OPENING)))}`;
}

function anchor(view, ...children) {
  return Object.assign(element("a", ...children), { href: addressOf(view) });
}

// A link always has its subject's flags. `context` is the search and the filter that it keeps.
function linkTo(subject, context = {}) {
  const id = subject.kind === "topic" ? [" ", element("small", `#${subject.id}`)] : [];
  return anchor({ [subject.kind]: subject.id, ...context }, element("bdi", subject.name), ...id, ...badges(subject.flags));
}

const linkToItem = (item, context, text = element("bdi", titleOf(item))) => anchor({ item: data.names[item][0], ...context }, text);

// A topic that has ended has no link.
function link(id) {
  return topicOf.has(id) ? linkTo(topicOf.get(id)) : element("span", element("bdi", data.ended[id] ?? "topic"), " ", element("small", `#${id}`));
}

function coloured(made, subject) {
  made.style.setProperty("--colour", subject.colour);
  return made;
}

// How many rows each list shows. It is kept with the view, for Back.
let lengths = {};

// Fills the list `id` with `step` rows, and lets the button `more-<id>` add to them.
function fill(id, entries, rowOf, step) {
  const [list, more] = [byId(id), byId(`more-${id}`)];
  const extend = (length) => {
    list.append(...entries.slice(list.children.length, length).map(rowOf));
    more.hidden = entries.length <= length;
    more.textContent = `Show more (${number(entries.length - length)} left)`;
  };
  list.replaceChildren();
  extend(lengths[id] ?? step);
  more.onclick = () => {
    const first = list.children.length;
    extend((lengths[id] = 3 * first));
    list.children[first].querySelector("a")?.focus({ preventScroll: true });
    remember();
  };
}
