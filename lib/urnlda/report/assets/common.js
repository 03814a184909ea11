"use strict";
// Titles and names are users' text. They enter the page as text nodes only.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const isRest = (topic) => topic.flags.includes("background");
const topics = [...data.topics].sort((a, b) => isRest(a) - isRest(b) || b.share - a.share || a.id - b.id);
const topicOf = new Map(topics.map((topic) => [topic.id, topic]));
const percent = (share) => `${(100 * share).toFixed(share < 0.01 ? 2 : 1)}%`;
const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function styled(className, tag, ...children) {
  return Object.assign(element(tag, ...children), { className });
}

function link(id) {
  const topic = topicOf.get(id);
  if (!topic) return element("span", element("bdi", data.ended[id] ?? ""), " ", element("small", `#${id}`));
  const made = element("a", element("bdi", topic.name), " ", element("small", `#${id}`));
  made.href = `#topic=${id}`;
  return made;
}
