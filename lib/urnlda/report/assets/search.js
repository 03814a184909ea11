// What a search finds: items, themes, and topics that match strongly or weakly.

const { strongPart: STRONG_PART, strongHold: STRONG_HOLD, weak: WEAK } = LIMITS;
const named = [...themes, ...topics];
let wordIndex;

// Every share of an item comes from here. `cells` are its topics from the heaviest, with the `weight`
// of the topic in the item and the `part` that the item is of the topic. `cut` are those that had no room.
function homesOf(item) {
  const [cut, cutCount, ...flat] = data.homes[item];
  const pairs = flat.flatMap((place, at) => (at % 2 ? [] : [[place, flat[at + 1]]]));
  const total = cutCount + sum(pairs.map(([, count]) => count));
  const cell = ([place, count]) => ({ topic: data.topics[place], weight: count / total, part: data.tokens[item] ? (count + data.beta) * data.scales[place] : 0 });
  return { cells: pairs.map(cell), cut };
}

// Returns, by topic, the `part` of it that these items are, and its `hold` on them.
function strengths(items) {
  const found = new Map(topics.map((topic) => [topic, { part: 0, hold: 0 }]));
  const activity = (item) => data.tokens[item] || 1;
  const all = sum(items.map(activity));
  for (const item of items) {
    for (const { topic, weight, part } of homesOf(item).cells) {
      found.get(topic).part += part;
      found.get(topic).hold += (weight * activity(item)) / all;
    }
  }
  return found;
}

const itemsWithId = (id) => [...data.names.keys()].filter((item) => data.names[item][0] === id);

// Returns the topic that a query like "topic 7", "#7" or "7" asks for, and what to say of it.
// A bare number that is an item's id means the item, and the topic is only mentioned.
function byNumber(query) {
  const digits = /^(?:topic\s*)?#?(\d+)$/.exec(query)?.[1];
  const id = Number(digits);
  const topic = topicOf.get(id) ?? successorOf(id);
  const fate = topicOf.has(id) || !(topic || id in data.ended) ? [] : fateOf(id);
  if (digits !== query || !itemsWithId(query).length) return { topic, notice: fate, isOnlyTopic: digits !== undefined && digits !== query && (Boolean(topic) || fate.length > 0) };
  return { notice: topicOf.has(id) || fate.length ? [`${id} is also a topic's number: `, ...(fate.length ? fate : [link(id)])] : [] };
}

function find(query) {
  wordIndex ??= indexWords([...data.names.map((name) => name.join(" ")), ...named.map(({ name }) => name)]);
  const [count, whole] = [data.names.length, plain(query.trim())];
  const { topic: numbered, notice, isOnlyTopic } = byNumber(whole);
  const found = isOnlyTopic ? [] : matching(wordIndex, query);
  const byName = new Set(found.filter((at) => at >= count).map((at) => named[at - count]));
  const isExact = (item) => data.names[item].some((text) => text.length < whole.length + 9 && plain(text) === whole);
  const exact = new Set([...data.names.keys()].filter(isExact));
  const items = [...new Set([...exact, ...found.filter((at) => at < count)])];
  const strength = strengths(items);
  const of = (topic) => strength.get(topic);
  const isStrong = (topic) => topic === numbered || byName.has(topic) || (!isRest(topic) && (of(topic).part >= STRONG_PART || of(topic).hold >= STRONG_HOLD));
  const isCalled = (topic) => (topic === numbered ? 2 : Number(plain(topic.name) === whole));
  const ranked = [...topics].sort((a, b) => isCalled(b) - isCalled(a) || of(b).part - of(a).part);
  return {
    items,
    notice,
    isProduct: exact.size > 0 && !numbered && !byName.size && items.length <= 5,
    partOf: (topic) => Math.min(of(topic).part, 1),
    themes: themes.filter((theme) => byName.has(theme)),
    strong: ranked.filter(isStrong),
    weak: ranked.filter((topic) => !isStrong(topic) && Math.max(of(topic).part, of(topic).hold) >= WEAK),
  };
}
