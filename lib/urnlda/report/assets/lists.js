// The lists: of themes, of topics, and of a search's results.

const STEPS = { themes: 100, topics: 100, weak: 5, outside: 5, products: 10, items: 15, homes: 8 };
const COLUMNS = [
  ["Activity", "Its share of all activity", (subject) => percent(subject.share)],
  topics[0].revenue !== null && ["Revenue", "Its share of all revenue", (subject) => percent(subject.revenue)],
  topics[0].members !== null && ["Members", "Users whose own activity shows this interest", (subject) => (hasMembers(subject) ? number(subject.members) : "–")],
].filter(Boolean);
const hasTrends = data.periods.length > 1;
const hasMembers = (subject) => !isRest(subject) && !subject.flags.includes("hidden");
const isCurated = (topic) => curationOf(topic).length > 0 || topic.flags.includes("hidden");
const FILTERS = {
  themes: ["Themes", () => true],
  topics: ["All topics", () => true],
  none: ["Topics with no flag", (topic) => !topic.flags.length],
  ...Object.fromEntries(["background", "duplicate", "spare", "junk", "hidden"].map((flag) => [flag, [`Flagged: ${flag}`, (topic) => topic.flags.includes(flag)]])),
  curated: ["Curated topics", isCurated],
};
const isFiltered = ({ show }) => show !== "themes" && show !== "topics";

function offerFilters() {
  for (const [value, [text, passes]] of Object.entries(FILTERS)) {
    const count = value === "themes" ? themes.length : topics.filter(passes).length;
    if (count) byId("filter").append(new Option(`${text} (${number(count)})`, value));
  }
  byId("main").style.setProperty("--figures", COLUMNS.length);
  byId("main").classList.toggle("timeless", !hasTrends);
  for (const head of document.querySelectorAll(".head")) {
    const figures = COLUMNS.map(([name, title]) => Object.assign(element("span", name), { title }));
    head.append(...figures, hasTrends ? styled("course", "span", `Trend by ${data.period}`) : "");
  }
}

function arrow(subject) {
  if (!subject.move || !isNews(subject)) return "";
  const [before, now] = subject.move;
  const made = styled(now > before ? "rising" : "falling", "b", now > before ? "▲" : "▼");
  return Object.assign(made, { role: "img", title: `${now > before ? "Rising" : "Falling"}: ${percent(before)} → ${percent(now)}` });
}

// A theme is told by its largest topics, and a topic by its leading items.
function examples(subject) {
  if (isRest(subject)) return ["What fits no other topic"];
  const names = subject.topics?.slice(0, 5).map((topic) => element("span", element("bdi", topic.name), ...badges(topic.flags)));
  return joined(names ?? subject.items.slice(0, 3).map((item) => element("bdi", titleOf(item))), " · ");
}

function rowsOf(subjects, context, note = () => "") {
  const largest = subjects.reduce((most, each) => (isRest(each) ? most : Math.max(most, each.share)), 1e-9);
  return (subject) => {
    const row = linkTo(subject, context);
    const parts = subject.topics ? [element("small", ` ${counted(subject.topics.length, "topic")}`), ...badges(flagged(subject.topics))] : [];
    const name = styled("name", "span", ...row.childNodes, ...parts, " ", note(subject));
    const figures = COLUMNS.map(([label, , value]) => styled("figure", "span", styled("label", "span", `${label} `), value(subject)));
    row.append(styled("about", "span", name, styled("examples", "span", ...examples(subject))), ...figures, hasTrends ? styled("course", "span", sparkline(subject), arrow(subject)) : "");
    row.style.setProperty("--bar", `${isRest(subject) ? 0 : (100 * subject.share) / largest}%`);
    return element("li", coloured(row, subject));
  };
}

function showList(id, subjects, context, note) {
  byId(`${id}-part`).hidden = !subjects.length;
  fill(id, subjects, rowsOf(subjects, context, note), STEPS[id]);
}

// An item with up to `most` of its topics. The others are one row, which leads to them if the page has them.
function product(item, context, most) {
  const { cells, cut } = homesOf(item);
  const shown = cells.slice(0, most);
  const row = (name, weight) => element("li", name, styled("share", "span", percent(weight)));
  const rows = shown.map(({ topic, weight }) => {
    const made = coloured(row(linkTo(topic, context), weight), topic);
    made.style.setProperty("--bar", `${100 * weight}%`);
    return made;
  });
  const others = counted(cells.length - shown.length + cut, "smaller topic");
  const left = 1 - sum(shown.map(({ weight }) => weight));
  if (shown.length < cells.length) rows.push(row(linkToItem(item, context, others), left));
  else if (cut || !cells.length) rows.push(row(styled("quiet", "span", cut ? `${others} (see item_topics)` : "In no topic"), left));
  const note = data.tokens[item] ? "" : styled("flag", "span", "no events: placed by the graph");
  return element("li", element("bdi", titleOf(item)), " ", idOf(item), note, element("ul", ...rows));
}

// `areAskedFor` items come first, with all of their topics.
function showProducts(items, context, areAskedFor) {
  byId("products-part").hidden = !items.length;
  byId("products-title").textContent = counted(items.length, "item");
  byId("lists")[areAskedFor ? "prepend" : "append"](byId("products-part"));
  fill("products", items, (item) => product(item, context, areAskedFor || items.length === 1 ? Infinity : STEPS.homes), STEPS.products);
}

const CUT_NOTE = data.names.length < data.catalogue ? ` This page has only ${number(data.names.length)} of the ${number(data.catalogue)} items. The item_topics table has them all.` : "";

function sumUp({ themes, strong, weak, outside, items, isProduct }, context) {
  const matches = (some, noun) => `${counted(some.length, noun)} ${some.length === 1 ? "matches" : "match"}`;
  const revenue = topics[0].revenue === null ? "" : ` and ${percent(sum(strong.map((topic) => topic.revenue)))} of revenue`;
  const among = outside.length ? ` under “${FILTERS[context.show][0]}”` : "";
  if (![themes, strong, weak, outside, items].some((some) => some.length)) return "No topic or item matches.";
  if (isProduct && !strong.length && !outside.length) return `${counted(items.length, "item")}, spread over topics of which none matches strongly.`;
  return [
    outside.length && `${matches(outside, "topic")} outside the filter.`,
    themes.length && `${matches(themes, "theme")}.`,
    strong.length ? `${matches(strong, "topic")} strongly${among}, with ${shareOf(strong)} of activity${revenue}.${inclusions(strong)}` : `No topic matches strongly${among}.`,
    `${number(weak.length)} weak ${weak.length === 1 ? "match" : "matches"}, and ${counted(items.length, "item")}.`,
  ].filter(Boolean).join(" ");
}

function showResults(all, context) {
  const passes = FILTERS[context.show][1];
  const outside = [...all.strong, ...all.weak].filter((topic) => !passes(topic));
  const found = { ...all, strong: all.strong.filter(passes), weak: all.weak.filter(passes), outside };
  const note = (topic) => (found.partOf(topic) ? styled("part", "span", `${finePercent(found.partOf(topic))} matching`) : "");
  byId("browse-title").replaceChildren("Results for “", element("bdi", context.q.trim()), "”");
  byId("found").textContent = sumUp(found, context) + CUT_NOTE;
  byId("topics-title").textContent = "Strong matches";
  showList("themes", found.themes, {});
  showList("topics", found.strong, context, note);
  showList("weak", found.weak, context, note);
  showList("outside", outside, context, note);
  showProducts(found.items, context, found.isProduct);
}

function showOnly(someThemes, someTopics, title, context) {
  byId("topics-title").textContent = title;
  showList("themes", someThemes, context);
  showList("topics", someTopics, context);
  showList("weak", []);
  showList("outside", []);
  showProducts([]);
}

// There are several `items` only if their ids were too long for the page to tell apart.
function showItem(items, context) {
  byId("browse-title").replaceChildren(element("bdi", titleOf(items[0])), " ", element("small", "item"));
  byId("found").replaceChildren(backTo(context));
  showOnly([], [], "", context);
  showProducts(items, context, true);
}

function showOverview(context) {
  const [title, passes] = FILTERS[context.show];
  const [listed, isByTheme] = [topics.filter(passes), context.show === "themes"];
  const lead = `${counted(listed.length, "topic")}${isByTheme ? ` in ${counted(themes.length, "theme")}` : ""}, from the largest`;
  const meaning = `A topic is a set of items that the same users choose${isByTheme ? ", and a theme groups like topics" : ""}. Open one to see what is in it.`;
  byId("browse-title").textContent = context.show === OPENING ? "What your users are into" : title;
  byId("found").textContent = isFiltered(context) ? `${lead}, with ${shareOf(listed)} of activity.${inclusions(listed)}` : `${lead}.${inclusions(listed)} ${meaning}`;
  if (isByTheme) showOnly(themes, topics.filter((topic) => !topic.theme), "In no theme", context);
  else showOnly([], listed, "Topic", context);
}
