// What changed: risers and fallers, and the topics that began, ended, or were hidden or renamed.

const MOVERS = 5;
const isNews = (subject) => subject.flags.every((flag) => flag === "duplicate");

// `moves` are [topic, share before, share now], all beyond chance.
function listMovers(id, title, note, moves) {
  const gain = ([, before, now]) => now - before;
  const row = ([topic, before, now]) => {
    const word = now > before ? "rising" : "falling";
    return element("li", styled(word, "b", word), " ", linkTo(topic), styled("share", "span", `${percent(before)} → ${percent(now)}`));
  };
  const sides = [1, -1].map((sign) => moves.filter((move) => sign * gain(move) > 0 && isNews(move[0])).sort((a, b) => sign * (gain(b) - gain(a))));
  const list = Object.assign(styled("links moves", "ul", ...sides.flatMap((side) => side.slice(0, MOVERS)).map(row)), { id });
  const others = sides.flatMap((side) => side.slice(MOVERS));
  const more = others.length ? element("details", element("summary", counted(others.length, "smaller move")), styled("links moves", "ul", ...others.map(row))) : "";
  list.dataset.empty = "No topic's share moved by more than chance.";
  document.querySelector("#changed .columns").prepend(element("div", element("h3", title), styled("quiet", "p", note), list, more));
}

// A topic with its own share in the previous run and in this, as far as it was in them.
function withShares(id) {
  const [before, now] = [data.previousShares[id], topicOf.get(id)?.share];
  const known = [before, now].filter((share) => share !== undefined).map(percent);
  if (!known.length) return link(id);
  const lead = known.length > 1 ? "" : now === undefined ? "had " : "now ";
  return element("span", link(id), " ", styled("share", "span", `(${lead}${known.join(" → ")})`));
}

function lineageRow([change, now, before]) {
  const parts = {
    born: () => [withShares(now)],
    split: () => [withShares(now), " from ", withShares(before)],
    merged: () => [withShares(before), " into ", withShares(now)],
    retired: () => [withShares(before)],
  };
  return element("li", element("b", change), " ", ...parts[change]());
}

function editRow({ change, kind, id, was }) {
  const subject = kind === "theme" ? ["the theme ", linkTo(themeOf.get(id))] : [link(id)];
  return element("li", element("b", change), " ", ...subject, ...(was ? [", which was ", element("bdi", was)] : []));
}

function listChanges() {
  const size = ([change, now, before]) => (change === "born" || change === "split" ? topicOf.get(now).share : data.previousShares[before] ?? 0);
  if (byId("changes")) fill("changes", [...data.changes].sort((a, b) => size(b) - size(a)), lineageRow, 2 * MOVERS);
  byId("edits-part").hidden = !data.edits.length;
  fill("edits", data.edits, editRow, 2 * MOVERS);
  if (data.runMoves) {
    const moves = data.runMoves.map((id) => [topicOf.get(id), data.previousShares[id], topicOf.get(id).share]);
    listMovers("movers", "Risers and fallers since the last run", "Share of all activity, in that run and in this. A move that a split or a merge explains is left out.", moves);
  }
  const [before, after] = data.compared;
  if (after.length) {
    const note = `Share of activity in the ${counted(after.length, `whole ${data.period}`)} from ${day(after[0])}, against the ${before.length} from ${day(before[0])}.`;
    listMovers("trending", "Risers and fallers of late", note, topics.filter(({ move }) => move).map((topic) => [topic, ...topic.move]));
  }
}
