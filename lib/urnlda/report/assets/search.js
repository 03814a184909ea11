// What a search finds: items, themes, and topics that match strongly or weakly.

const { strongPart: STRONG_PART, strongHold: STRONG_HOLD, weak: WEAK } = LIMITS;
const named = [...themes, ...topics];
let wordIndex;

// Returns an item's topics as [topic, weight], from the heaviest.
function homesOf(item) {
  const flat = data.homes[item];
  return flat.flatMap((place, at) => (at % 2 ? [] : [[data.topics[place], flat[at + 1] / 1000]]));
}

// Returns, by topic, the `part` of it that these items are, and its `hold` on them.
function strengths(items) {
  const [tokens, held] = [new Map(), new Map()];
  const activity = (item) => data.tokens[item] || 1;
  for (const item of items) {
    for (const [topic, weight] of homesOf(item)) {
      tokens.set(topic, (tokens.get(topic) ?? 0) + weight * data.tokens[item]);
      held.set(topic, (held.get(topic) ?? 0) + weight * activity(item));
    }
  }
  const all = sum(items.map(activity));
  return new Map([...held].map(([topic, own]) => [topic, { part: Math.min(tokens.get(topic) / (topic.share * data.allTokens || 1), 1), hold: own / all }]));
}

function find(query) {
  wordIndex ??= indexWords([...data.names.map((name) => name.join(" ")), ...named.map(({ name }) => name)]);
  const [found, count, whole] = [matching(wordIndex, query), data.names.length, plain(query.trim())];
  const byName = new Set(found.filter((at) => at >= count).map((at) => named[at - count]));
  const numbered = topicOf.get(Number(/^(?:topic\s*)?#?(\d+)$/.exec(whole)?.[1]));
  const isExact = (item) => data.names[item].some((text) => text.length < whole.length + 9 && plain(text) === whole);
  const exact = new Set([...data.names.keys()].filter(isExact));
  const items = [...new Set([...exact, ...found.filter((at) => at < count)])];
  const strength = strengths(items);
  const of = (topic) => strength.get(topic) ?? { part: 0, hold: 0 };
  const isStrong = (topic) => topic === numbered || byName.has(topic) || (!isRest(topic) && (of(topic).part >= STRONG_PART || of(topic).hold >= STRONG_HOLD));
  const isCalled = (topic) => (topic === numbered ? 2 : Number(plain(topic.name) === whole));
  const ranked = [...topics].sort((a, b) => isCalled(b) - isCalled(a) || of(b).part - of(a).part);
  return {
    items,
    isProduct: exact.size > 0 && !numbered && !byName.size && items.length <= 5,
    partOf: (topic) => of(topic).part,
    themes: themes.filter((theme) => byName.has(theme)),
    strong: ranked.filter(isStrong),
    weak: ranked.filter((topic) => !isStrong(topic) && Math.max(of(topic).part, of(topic).hold) >= WEAK),
  };
}
