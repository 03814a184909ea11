// The address names the view, and everything that is shown follows from it.

let isTyping = false; // A search is one step of the history, however many keys it takes.
let typed = ""; // The search as it stood when a letter was last added.

const sectionOf = (id) => [...document.querySelectorAll("main > section")].find((each) => each.id === id);
const sectionLinks = new Map([...document.links].map((each) => [each, each.hash.slice(1)]));

function viewOfAddress() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const id = (key) => (/^\d+$/.test(asked.get(key)) ? Number(asked.get(key)) : undefined);
  const show = [...byId("filter").options].some(({ value }) => value === asked.get("show")) ? asked.get("show") : OPENING;
  const context = { q: asked.get("q")?.trim() ? asked.get("q") : "", show };
  return { topic: id("topic"), theme: id("theme"), item: asked.get("item") ?? undefined, context, section: sectionOf(asked.get("section") ?? location.hash.slice(1)) };
}

function noticeOf({ topic, theme, item }, items, found) {
  if (topic !== undefined) return topicOf.has(topic) ? [] : fateOf(topic);
  if (theme !== undefined) return themeOf.has(theme) ? [] : [`This run has no theme ${theme}.`];
  if (item !== undefined) return items.length ? [] : ["This page has no item ", element("bdi", item), `.${CUT_NOTE}`];
  return found.notice;
}

// Draws the view that the address names, and returns its heading.
function render() {
  const view = viewOfAddress();
  const { topic, theme, item, context } = view;
  const subject = topic === undefined ? themeOf.get(theme) : topicOf.get(topic) ?? successorOf(topic);
  const items = itemsWithId(item);
  const found = context.q ? find(context.q) : { strong: topics, weak: [], items: [], notice: [] };
  if (!isTyping) byId("search").value = context.q;
  byId("filter").value = context.show;
  byId("notice").replaceChildren(...noticeOf(view, items, found));
  byId("detail").hidden = !subject;
  byId("browse").hidden = Boolean(subject);
  if (subject) showDetail(subject, context, new Set(found.items));
  else if (items.length) showItem(items, context);
  else if (context.q) showResults(found, context);
  else showOverview(context);
  const passing = (some) => some.filter(FILTERS[context.show][1]);
  const homes = items.length ? homesOf(items[0]).cells.filter(({ weight }) => weight >= WEAK).map((cell) => cell.topic) : undefined;
  const family = context.q || isFiltered(context) ? undefined : (subject?.theme ?? subject)?.topics;
  markMap(new Set([...(homes ?? family ?? passing(found.strong)), subject]), new Set(homes ? [] : passing(found.weak)), subject);
  for (const [each, section] of sectionLinks) each.href = addressOf({ topic, theme, item, ...context, section });
  document.title = [subject?.name ?? (items.length ? titleOf(items[0]) : context.q), pageTitle].filter(Boolean).join(" · ");
  return byId(subject ? "topic-title" : "browse-title");
}

const shownLinks = () => [...document.links].filter((each) => !each.closest("[hidden]"));

// Keeps with this step of the history what its address does not say.
function remember() {
  const focus = shownLinks().indexOf(document.activeElement);
  history.replaceState({ lengths, focus, top: scrollY, balance: byId("balance").value }, "");
}

function arrive({ isFirst }) {
  const kept = history.state;
  [isTyping, lengths, byId("balance").value] = [false, kept?.lengths ?? {}, kept?.balance ?? 0];
  const [heading, section] = [render(), viewOfAddress().section];
  if (kept?.top !== undefined) {
    (shownLinks()[kept.focus] ?? heading).focus({ preventScroll: true });
    scrollTo(0, kept.top);
  } else if (section) {
    Object.assign(section.querySelector("h2"), { tabIndex: -1 }).focus({ preventScroll: true });
    section.scrollIntoView();
  } else if (!isFirst || location.hash) {
    heading.focus({ preventScroll: true });
    const { top } = byId("panel").getBoundingClientRect();
    if (top < 0 || top > innerHeight / 2) byId("tools").scrollIntoView();
  }
}

// `kept` is what the next step keeps of this one.
function go(address, kept = null) {
  remember();
  history[address === (location.hash || "#") ? "replaceState" : "pushState"](kept, "", address);
  arrive({});
}

// Tells whether `text` has lost all of `earlier`, or more of it than one mistyped letter.
function takesBack(text, earlier) {
  const rest = [...text];
  const lost = [...earlier].filter((letter) => !rest.splice(0, rest.indexOf(letter) + 1).length);
  return lost.length > 1 || lost[0] === earlier;
}

// A search ends when the box is left, or when it is taken back.
function search({ target, inputType, isComposing }) {
  const [q, show] = [byId("search").value, byId("filter").value];
  const isInBox = isTyping && target.id === "search";
  const isTakenBack = isInBox && !isComposing && takesBack(q, typed);
  const continues = isInBox && !isTakenBack;
  if (isTakenBack) history.replaceState(null, "", addressOf({ q: typed, show }));
  if (!continues) remember();
  history[continues ? "replaceState" : "pushState"](null, "", addressOf({ q, show }));
  if (!inputType?.startsWith("delete")) typed = q;
  else if (!continues) typed = "";
  [isTyping, lengths] = [target.id === "search", {}];
  render();
}

const pageTitle = document.title;
byId("search").oninput = byId("filter").onchange = search;
byId("search").onblur = () => {
  isTyping = false;
};
byId("search").onkeydown = ({ key, isComposing }) => {
  if (key === "Enter" && !isComposing) byId(byId("browse").hidden ? "topic-title" : "browse-title").focus();
};
document.onclick = (event) => {
  const { topic, theme } = event.target.dataset;
  const clicked = event.target.closest("a");
  if (topic) go(addressOf({ topic, ...viewOfAddress().context }));
  else if (theme) go(addressOf({ theme }));
  else if (clicked && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    go(clicked.getAttribute("href"), sectionLinks.has(clicked) ? { lengths, balance: byId("balance").value } : null);
  }
};
onpopstate = arrive;
drawMap();
drawTrace();
offerFilters();
listChanges();
arrive({ isFirst: true });
