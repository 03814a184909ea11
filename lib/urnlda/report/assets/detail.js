// One topic or theme: its figures, its flags, what curation did to it, its trend and its items.

const FLAGS = {
  background: () => ["It holds what fits no other topic, so it has no theme and no members."],
  duplicate: (topic) => ["It is nearly the same as ", link(topic.nearest), ". ", topic.why ?? ""],
  spare: (topic) => ["It is hardly used, and looks like noise. ", topic.why ?? ""],
  junk: (topic) => ["It looks like noise, so do not plan by it. ", topic.why ?? ""],
  hidden: () => ["The curation file hides it, or the topic that it split from. It is in no user's profile, and it has no members. Its items can still be recommended."],
};
const SEEDS_SHOWN = 8;

const curatedParts = (topic) => (data.curation.parts[topic.id] ?? []).filter((id) => id !== topic.id);
const absorbedBy = (topic) => data.changes.filter(([change, now]) => change === "merged" && now === topic.id).map(([, , before]) => before);
const successorOf = (id) => topics.find((topic) => curatedParts(topic).includes(id)) ?? topicOf.get(data.successors[id] ?? data.changes.find(([change, , before]) => change === "merged" && before === id)?.[1]);

// Returns [what, ...how] for each thing that the curation file did, other than hiding.
function curationOf(topic) {
  const { named, started, placed, seeds: { [topic.id]: seeds = [] } } = data.curation;
  const listed = () => [...joined(seeds.slice(0, SEEDS_SHOWN).map((id) => element("bdi", id))), seeds.length > SEEDS_SHOWN ? ` and ${seeds.length - SEEDS_SHOWN} more.` : "."];
  return [
    named.includes(topic.id) && ["renamed", "The curation file gives it this name."],
    curatedParts(topic).length && ["merged", "The curation file merges into it: ", ...joined(curatedParts(topic).map(link)), "."],
    seeds.length && ["seeded", `The curation file ${started.includes(topic.id) ? "started it from" : "pulls toward it"} these items: `, ...listed()],
    placed.includes(topic.id) && ["placed", "The curation file puts it in the theme ", linkTo(topic.theme), "."],
  ].filter(Boolean);
}

function notesOf(subject) {
  if (subject.topics) {
    const flags = flagged(subject.topics).join(", ");
    return [subject.isNamed && ["renamed", "The curation file gives it this name."], flags && ["flagged", `Its figures include these topics: ${flags}.`]].filter(Boolean);
  }
  const absorbed = absorbedBy(subject).filter((id) => !curatedParts(subject).includes(id));
  return [...curationOf(subject), ...(absorbed.length ? [["absorbed", "Since the last run it took in ", ...joined(absorbed.map(link)), "."]] : [])];
}

function factsOf(subject) {
  const { share, revenue, members, move, npmi, steadiness } = subject;
  return [
    ["Activity", percent(share), "of all activity"],
    revenue !== null && ["Revenue", percent(revenue), "of all revenue"],
    members !== null && ["Members", number(members), subject.topics ? "users in any of its topics" : "users who favour it"],
    move && isNews(subject) && [move[1] > move[0] ? "Rising" : "Falling", percent(move[1]), `of late, from ${percent(move[0])}`],
    (npmi ?? null) !== null && ["Coherence", npmi.toFixed(2), "0 is chance, 1 is best"],
    (steadiness ?? null) !== null && ["Steadiness", steadiness.toFixed(2), `${LIMITS.steady} or more is steady`],
  ].filter(Boolean).map(([name, value, meaning]) => element("div", element("dt", name), element("dd", value, " ", element("small", meaning))));
}

// At balance 0 the order is that of topic_items, and at 1 by probability over the item's popularity.
function showItems(topic, context, matches) {
  const balance = Number(byId("balance").value);
  const rows = topic.items.map((item, at) => ({ item, at, probability: homesOf(item).cells.find((cell) => cell.topic === topic).part }));
  const largest = rows[0]?.probability;
  const score = ({ item, probability }) => probability / data.tokens[item] ** balance;
  if (balance) rows.sort((a, b) => score(b) - score(a));
  fill("items", rows, ({ item, at, probability }) => {
    const row = element("li", element("small", `${at + 1}`), linkToItem(item, context), idOf(item), element("span", finePercent(probability)));
    row.style.setProperty("--bar", `${(100 * probability) / largest}%`);
    row.classList.toggle("match", matches.has(item));
    return row;
  }, STEPS.items);
  const cut = rows.length < topic.size ? ` This page has the first ${number(rows.length)}, and the topic_items table has them all.` : "";
  byId("items-note").textContent = `The topic lists ${counted(topic.size, "item")}.${cut}${matches.size ? " Those in bold match the search." : ""}`;
}

const backTo = (context) => anchor(context, context.q || isFiltered(context) ? "← Results" : `← All ${context.show}`);

function showDetail(subject, context, matches) {
  const note = (kind) => ([word, ...how]) => element("li", styled(kind, "span", word), " ", ...how);
  coloured(byId("detail"), subject);
  byId("crumbs").replaceChildren(backTo(context), ...(subject.theme ? [" / Theme: ", linkTo(subject.theme)] : []));
  byId("topic-title").replaceChildren(element("bdi", subject.name), " ", element("small", `${subject.kind} #${subject.id}`));
  byId("topic-facts").replaceChildren(...factsOf(subject));
  byId("topic-flags").replaceChildren(...subject.flags.map((flag) => [flag, ...FLAGS[flag](subject)]).map(note("flag")));
  byId("topic-curation").replaceChildren(...notesOf(subject).map(note("part")));
  byId("trend").replaceChildren(trendChart(subject, Math.max(byId("trend").clientWidth, 280)));
  byId("items-part").hidden = subject.kind === "theme";
  if (subject.kind === "theme") return showOnly([], subject.topics, `Its ${counted(subject.topics.length, "topic")}`, context);
  showOnly([], [], "", context);
  showItems(subject, context, matches);
  byId("balance").oninput = () => showItems(subject, context, matches);
}

// Says where a topic that this run lacks has gone.
function fateOf(id) {
  const successor = successorOf(id);
  if (successor) return [link(id), " was merged into ", linkTo(successor), "."];
  if (id in data.ended) return [link(id), " has ended, and no topic is like it."];
  return [id < data.nextId ? `This run has no topic ${id}. It ended in an earlier run, whose topic_lineage says where it went.` : `This run has no topic ${id}.`];
}
