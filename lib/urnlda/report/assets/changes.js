const MOVERS = 5;

// `moves` are [topic, share before, share now].
function listMovers(id, title, note, moves) {
  const gain = ([, before, now]) => now - before;
  const rows = (word, sign) => moves
    .filter((move) => sign * gain(move) >= 5e-5 && !isRest(move[0]) && !move[0].flags.includes("hidden"))
    .sort((a, b) => sign * (gain(b) - gain(a)))
    .slice(0, MOVERS)
    .map(([topic, before, now]) => element("li", element("b", word), " ", link(topic.id), ` ${percent(before)} → ${percent(now)}`));
  const list = Object.assign(styled("links whole", "ul", ...rows("rising", 1), ...rows("falling", -1)), { id });
  list.dataset.empty = "No topic's share moved.";
  document.querySelector("#changed .columns").append(element("div", element("h3", title), styled("quiet", "p", note), list));
}

function listChanges() {
  byId("changes")?.append(...data.changes.map(([change, now, before]) => {
    const parts = {
      born: () => [link(now)],
      split: () => [link(now), " from ", link(before)],
      merged: () => [link(before), " into ", link(now)],
      retired: () => [link(before)],
    };
    return element("li", element("b", change), " ", ...parts[change]());
  }));
  const known = Object.entries(data.previousShares).map(([id, share]) => [topicOf.get(Number(id)), share]);
  if (known.length) {
    const moves = known.map(([topic, before]) => [topic, before, topic.share]);
    listMovers("movers", "Risers and fallers since the last run", "By share of the whole window.", moves);
  }
  const span = Math.min({ day: 7, week: 4, month: 1 }[data.period] ?? 0, data.periods.length >> 1);
  if (span) {
    const mean = (shares) => shares.reduce((sum, share) => sum + share, 0) / span;
    const moves = topics.map((topic) => [topic, mean(topic.trend.slice(-2 * span, -span)), mean(topic.trend.slice(-span))]);
    listMovers("trending", "Risers and fallers of late", `The last ${counted(span, data.period)}, against the ${span} before.`, moves);
  }
}
