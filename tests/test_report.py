"""The page, in real Chromium."""

import contextlib
import itertools
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy import sparse
from scipy.spatial import distance

from browser import chromium
from helpers import AISLES, aisle_topics, grocer, manifest_of, table
from urnlda.cli import main
from urnlda.report import products
from urnlda.report.map import bubbles, topic_points
from urnlda.report.page import render
from urnlda.stored.summary import TopicSet
from urnlda.stored.upgrade import upgraded
from urnlda.topics.lineage import edits

TITLES = {
    0: "</script><script>window.injected = 1</script>",
    1: '<img src=x onerror="window.injected = 1"> & {{ 7 * 7 }}',
    25: "クリスマスの飾り",
    26: "إبريق شاي",
    50: "Crème brûlée set",
    51: "Poppy's playhouse",
    52: "Lunch box, red",
    53: "Doormat",
    54: "Door mats, coir",
    55: "Door knob",
    56: "Table mat",
    **dict(enumerate(["बाल", "बिल", "バッグ", "パック", "C++ primer", "C# primer"], 75)),
}
MARKUP = "<img src=x onerror=injected=1>"
DESK, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
either_size = pytest.mark.parametrize("size", [DESK, PHONE], ids=["desk", "phone"])


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    """A plain run, two curated ones, a forced one, two refused ones, and two of older formats."""
    folder, (events, items) = tmp_path_factory.mktemp("report"), grocer()
    events["user_id"] = [f"private-{n}" for n in events.user_id]
    items.assign(title=[TITLES.get(*each) for each in items.values]).to_csv(folder / "items.csv")
    events["paid"] = 1 + events.item_id // 25
    (folder / "edges.csv").write_text("src,dst\nbrand-new,0\nbrand-new,25\n")

    def night(run_id, rows, status, *flags):
        (folder / "events.csv").write_text(rows.to_csv(index=False) + ",1,2024-06-01,1\n" * 170)
        job = ["train", *(f"--{name}={folder}/{name}.csv" for name in ("events", "edges", "items"))]
        job += [f"--output={folder}", f"--run-id={run_id}", "--engine=local", "--topics=6"]
        job += ["--set=model.alpha_sum=1", "--sweeps=100", "--warm-start=latest"]
        job += ["--value-col=paid", "--set=topics.themes=3", "--set=recommend.count=0"]
        assert main([*job, "--set=gate.held_out=0.1", *flags]) == status

    night("plain", events, 0)
    ids = aisle_topics(folder / "plain")
    entries = (
        f"id = {ids[0]}\nname = '{MARKUP}'\nmerge = [{ids[1]}]",
        f"id = {ids[2]}\nhidden = true",
    )
    (folder / "topics.toml").write_text("".join(f"[[topic]]\n{each}\n" for each in entries))
    night("thin", events[::10], 3)
    to_train = [f"--set=gate.min_{name}_kept=0" for name in ("events", "profiles")]
    night("scrambled", events.assign(item_id=np.roll(events.item_id, 7)), 3, *to_train)
    fewer = events[(events.item_id // 25 != 4) | (events.index % 2 == 0)]
    night("curated", fewer, 0, f"--curation={folder}/topics.toml")
    night("later", fewer, 0, f"--curation={folder}/topics.toml", "--set=topics.themes=0")
    lopsided = events[(events.item_id < 25) | (events.index % 10 == 0)]
    night("forced", lopsided, 0, "--force-publish", "--curation=none")
    for number in (1, 2):
        old = shutil.copytree(
            Path(__file__).parent / f"format-{number}/runs", folder / f"f{number}"
        )
        assert main(["report", f"--model={old}", "--engine=local"]) == 0
    return folder


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def visit(browser, output):
    """Every page must fit its window, fetch nothing, and run no user's text."""

    @contextlib.contextmanager
    def visiting(run, size, anchor):
        page, faults = browser.new_page(offline=True, viewport=size, has_touch=size == PHONE), []
        address = (output / run / "report.html").as_uri()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda asked: asked.url.startswith(address) or faults.append(asked.url))
        page.goto(address + anchor)
        yield page
        assert page.evaluate("window.injected") is None
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        assert "private-" not in page.content()
        page.close()
        assert faults == []

    with contextlib.ExitStack() as pages:
        yield lambda run, size=DESK, anchor="": pages.enter_context(visiting(run, size, anchor))


def shown(page):
    return page.locator("#items bdi").all_text_contents()


@either_size
@pytest.mark.parametrize(
    ("run", "verdict"),
    [
        ("plain", "Published."),
        ("curated", "Healthy."),
        ("forced", "Force-published."),
        ("_refused/thin", "Refused."),
        ("_refused/scrambled", "Refused."),
    ],
)
def test_it_opens_on_the_gates_verdict_and_findings(visit, output, size, run, verdict):
    page, checks = visit(run, size), manifest_of(output / run)["gate"]["checks"]
    expect(page.locator("#verdict b")).to_have_text(verdict)
    expect(page.locator("#verdict")).to_be_in_viewport()
    assert page.locator("#verdict li").count() == sum(not each["passed"] for each in checks)
    for check in checks:
        assert check["finding"] in page.text_content("#health")


def test_it_tells_of_the_model_and_of_dropped_rows_in_plain_words(visit, output):
    page, manifest = visit("curated"), manifest_of(output / "curated")
    health, gain = page.text_content("#health"), manifest["metrics"]["held_out"]["gain"]
    for said in (f"{gain:.2f} ±", "Warm start from run plain", "Used in training", "Fixed weights"):
        assert said in health
    share = 170 / manifest["events"]["rows_read"]
    assert f"170\t{share:.1%}" in page.locator("tr", has_text="no user").inner_text()


def test_a_link_opens_on_a_topic_with_the_tables_items_and_figures(visit, output):
    topic = table(output / "plain", "topics").iloc[aisle_topics(output / "plain")[3]]
    page = visit("plain", anchor=f"#topic={topic.topic_id}")
    expect(page.locator("#topic-title")).to_contain_text(topic["name"])
    expect(page.locator("#topic-facts")).to_contain_text(f"Members{topic.n_members} users")
    page.click("#more-items")
    listed = table(output / "plain", "topic_items").query("topic_id == @topic.topic_id")
    rows = [each.split("\n") for each in page.locator("#items li").all_inner_texts()]
    listed = listed.nsmallest(len(rows), "rank")
    assert len(rows) > 20
    assert [row[2] for row in rows] == list(listed.item_id.astype(str))
    np.testing.assert_allclose([float(r[3][:-1]) / 100 for r in rows], listed.probability, 0.01)
    weeks = table(output / "plain", "topic_trends").period_start.nunique()
    assert weeks - 1 <= page.locator("#trend circle").count() <= weeks


def test_a_product_has_its_topics_and_weights_even_if_only_the_graph_placed_it(visit, output):
    page, homes = visit("plain"), table(output / "plain", "item_topics")
    page.fill("#search", "brand-new")
    expect(page.locator("#products")).to_contain_text("placed by the graph")
    weights = [float(each[:-1]) for each in page.locator("#products .share").all_text_contents()]
    expected = homes.query("item_id == 'brand-new'").weight.nlargest(2)
    np.testing.assert_allclose(weights[:2], 100 * expected, atol=0.6)
    assert sum(weights) == pytest.approx(100, abs=0.5)


def test_search_takes_any_script_a_name_a_number_and_a_curly_apostrophe(visit, output):
    page, typed = (
        visit("plain"),
        {"</SCRIPT>": 0, "飾り": 25, "شاي": 26, "creme": 50, "poppy’s": 51},
    )
    typed |= {"red boxes lunches": 52, "बाल": 75, "バッグ": 77, "c++": 79, "primers C#": 80}
    for words, item in {**typed, "onerror": 1}.items():
        page.fill("#search", words)
        assert page.locator("#products > li > bdi").all_text_contents() == [TITLES[item]]
    for topic in table(output / "plain", "topics").itertuples():
        for words in (topic.name, f"#{topic.topic_id}", f"Topic {topic.topic_id}"):
            page.fill("#search", words)
            expect(page.locator("#topics a").first).to_contain_text(topic.name)


@either_size
def test_a_curated_run_shows_its_names_flags_and_changes(visit, output, size):
    page, names = visit("curated", size), table(output / "plain", "topics").name
    old = names[aisle_topics(output / "plain")].tolist()
    for place in ("#topics", "#map", "#changes"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    expect(page.locator("#changes")).to_contain_text(f"merged {old[1]}")
    expect(page.locator("#movers li", has_text="falling").first).to_contain_text(old[4])
    page.evaluate(f"location.hash = 'topic={aisle_topics(output / 'plain')[1]}'")
    expect(page.locator("#topic-title")).to_contain_text(MARKUP)
    page.select_option("#filter", "hidden")
    expect(page.locator("#topics a")).to_contain_text([old[2]])
    assert page.locator("#map circle.topic:not(.faded)").count() == 1
    page.click("#topics a")
    expect(page.locator("#topic-flags")).to_contain_text("can still be recommended")


def test_on_a_phone_a_tapped_topic_comes_into_view_and_no_list_traps_scrolling(visit):
    page = visit("plain", PHONE)
    for target in ("#themes a >> nth=2", "#topics a >> nth=0", "#map circle.topic >> nth=0"):
        page.tap(target)
        expect(page.locator("#topic-title")).to_be_in_viewport()
    page.hover("#items")
    before = page.evaluate("scrollY")
    page.mouse.wheel(0, 200)
    page.wait_for_function(f"() => scrollY > {before}")


def test_it_works_by_keyboard(visit):
    page = visit("plain")
    for link in ("#themes a >> nth=0", "#topics a >> nth=0"):
        page.press(link, "Enter")
        expect(page.locator("#topic-title")).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator("#balance")).to_be_focused()
    popular = shown(page)
    page.press("#balance", "End")
    assert shown(page) != popular


@pytest.mark.parametrize("run", ["plain", "curated", "forced"])
def test_the_report_job_writes_the_same_page_again(output, tmp_path, run):
    folder = shutil.copytree(output / run, tmp_path / run)
    Path(folder, "report.html").unlink()
    assert main(["report", f"--model={folder}", "--engine=local"]) == 0
    assert Path(folder, "report.html").read_bytes() == (output / run / "report.html").read_bytes()


def test_the_map_spreads_topics_out_and_keeps_like_ones_together():
    rng, family = np.random.default_rng(0), np.arange(60) % 6
    weights = rng.random((60, 180)) * (np.arange(180) % 6 == family[:, None])
    apart = distance.squareform(distance.pdist(topic_points(sparse.csr_array(weights))))
    np.fill_diagonal(apart, np.inf)
    assert (family[apart.argmin(axis=1)] == family).mean() > 0.95
    assert np.median(apart.min(axis=1)) > 0.025


def test_no_bubble_covers_another_among_many_uneven_topics():
    rng = np.random.default_rng(0)
    weights = sparse.csr_array(rng.random((300, 50)) ** 8)
    circles = bubbles(weights, 1 / np.arange(1, 301), rng.integers(-1, 9, 300)).topics
    reach = distance.pdist(circles[:, 2:], lambda a, b: a[0] + b[0])
    assert (distance.pdist(circles[:, :2]) > reach).all()


def test_it_opens_on_the_themes_figures(visit, output):
    page = visit("plain")
    for theme in table(output / "plain", "themes").itertuples():
        row = page.text_content(f"#themes a[href='#theme={theme.theme_id}']")
        figures = f"Activity {theme.share:.1%}Revenue {theme.value_share:.1%}"
        assert f"{figures}Members {theme.n_members}" in row


@pytest.mark.parametrize("run", ["plain", "later", "f1/one", "f2/two"])
def test_every_bubble_opens_its_own_topic(visit, run):
    page = visit(run)
    assert page.locator("#map circle.topic").count() > 1
    for bubble in page.locator("#map circle.topic").all():
        bubble.click(timeout=3000)
        own = bubble.get_attribute("data-topic")
        expect(page.locator("#topic-title small")).to_have_text(f"topic #{own}")
    assert not {"null", "undefined", "NaN", "NaN%"} & {*page.inner_text("main").split()}


def test_the_names_of_neighbouring_themes_do_not_run_into_each_other(visit):
    page = visit("plain")
    boxes = page.evaluate("""() => {
      themes.forEach((theme, at) => Object.assign(
        theme, { name: "Drawer knob", circle: [0.4 + 0.06 * at, 0.5, 0.03] }));
      byId("map").replaceChildren();
      drawMap();
      return [...document.querySelectorAll("#map text.theme")].map((text) => {
        const { x, y, width, height } = text.getBBox();
        return [x, y, x + width, y + height];
      });
    }""")
    assert len(boxes) == 3
    for a, b in itertools.combinations(boxes, 2):
        assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]


def test_a_search_totals_its_strong_matches_and_back_returns_to_it(visit, output):
    page, run = visit("plain"), output / "plain"
    topic = table(run, "topics").set_index("topic_id").loc[aisle_topics(run)[4]]
    page.locator("#search").press_sequentially(AISLES[4])
    expect(page.locator("#found")).to_contain_text(
        f"1 topic matches strongly, with {topic.share:.1%}"
    )
    assert page.url.endswith(f"#q={AISLES[4]}")
    page.click("#more-products")
    page.click("#topics a")
    page.go_back()
    expect(page.locator("#products > li")).to_have_count(25)
    expect(page.locator("#topics a")).to_be_focused()
    page.go_back()
    expect(page.locator("#search")).to_have_value("")
    expect(page.locator("#themes")).to_be_visible()


def test_a_link_to_a_merged_topic_says_where_it_went_on_a_later_night(visit, output):
    merged = aisle_topics(output / "plain")[1]
    page = visit("later", anchor=f"#topic={merged}")
    name = table(output / "plain", "topics").set_index("topic_id").name[merged]
    expect(page.locator("#notice")).to_contain_text(f"{name} #{merged} was merged into {MARKUP}")
    assert page.locator("#topic-curation .part").all_text_contents() == ["renamed", "merged"]


def test_a_refused_run_gives_limits_causes_steps_skipped_checks_and_warnings(output):
    manifest = json.loads((output / "_refused/thin/manifest.json").read_text())
    advice = {"limit": "half of the rows", "cause": "A late export", "next_step": "Export again"}
    next(each for each in manifest["gate"]["checks"] if not each["passed"]).update(advice)
    manifest["gate"]["skipped"] = [{"name": "gain", "reason": "nothing was trained"}]
    page = render(manifest | {"warnings": [MARKUP]}, None).decode()
    for said in (*advice.values(), "nothing was trained", "&lt;img src=x"):
        assert said in page


def topics_of(run):
    return table(run, "topics").set_index("topic_id")


def figures(text):
    return [float(each) / 100 for each in re.findall(r"([\d.]+)%", text)]


def titles(page):
    return page.locator("#products > li > bdi").all_text_contents()


@pytest.mark.parametrize(
    ("run", "opens_on", "other"), [("plain", "themes", "topics"), ("curated", "topics", "themes")]
)
def test_it_opens_on_themes_only_if_they_halve_the_list(visit, output, run, opens_on, other):
    page = visit(run)
    expect(page.locator(f"#{opens_on} a")).to_have_count(len(table(output / run, opens_on)))
    expect(page.locator(f"#{other}")).to_be_hidden()
    page.select_option("#filter", other)
    page.click(f"#{other} a >> nth=0")
    page.click(f"#crumbs a:text('All {other}')")
    expect(page.locator(f"#{other} a")).to_have_count(len(table(output / run, other)))


@pytest.mark.parametrize(
    ("run", "previous", "change"), [("curated", "plain", "merged"), ("forced", "later", "split")]
)
def test_every_before_is_in_the_previous_runs_table(visit, output, run, previous, change):
    page, before, now = visit(run), topics_of(output / previous), topics_of(output / run)
    expect(page.locator("#changes")).to_contain_text(change)
    assert manifest_of(output / run)["previous_shares"] == before.share.rename(str).to_dict()
    assert page.locator("#movers li").count() > 0
    for text in page.locator("#movers li, #changes li > span").all_inner_texts():
        topic = int(re.findall(r"#(\d+)", text)[-1])
        expected = [each.share[topic] for each in (before, now) if topic in each.index]
        assert figures(text) == pytest.approx(expected, abs=5.1e-4)


def test_a_topic_that_split_rises_from_its_own_share_and_one_that_absorbed_does_not(visit, output):
    topic = aisle_topics(output / "plain")[0]
    link = f"#movers li:has(a[href='#topic={topic}'])"
    had = topics_of(output / "later").share[topic]
    expect(visit("forced").locator(link)).to_have_text(re.compile(f"^rising.*{had:.1%} →"))
    expect(visit("curated").locator(link)).to_have_count(0)


def test_a_before_of_late_is_in_the_trends(visit, output):
    page, trends = visit("plain"), table(output / "plain", "topic_trends")
    tokens, spans = manifest_of(output / "plain")["trend_tokens"], page.evaluate("data.compared")
    shares = trends.set_index(["topic_id", trends.period_start.astype(str)]).share
    assert page.locator("#trending li").count() > 0
    for text in page.locator("#trending li").all_inner_texts():
        own = shares[int(re.findall(r"#(\d+)", text)[-1])]
        expected = [np.average(own[span], weights=[tokens[at] for at in span]) for span in spans]
        assert figures(text) == pytest.approx(expected, abs=5.1e-4)


def test_what_changed_tells_of_hiding_and_renaming_on_the_night_that_they_happen(visit, output):
    ids, names = aisle_topics(output / "plain"), topics_of(output / "plain").name
    listed = visit("curated").locator("#edits")
    expect(listed).to_contain_text(f"hidden {names[ids[2]]} #{ids[2]}")
    expect(listed).to_contain_text(f"renamed {MARKUP} #{ids[0]}, which was {names[ids[0]]}")
    expect(visit("later").locator("#edits-part")).to_be_hidden()
    listed = visit("forced").locator("#edits")
    expect(listed.locator("li", has_text="unhidden")).to_contain_text(f"#{ids[2]}")
    expect(listed).to_contain_text(f"which was {MARKUP}")


def test_an_items_id_is_not_taken_for_a_topics_number(visit, output):
    home = aisle_topics(output / "plain")[0]
    number = next(each for each in (2, 3) if each != home)
    page = visit("plain", anchor=f"#topic={home}")
    page.click("#more-items")
    page.click(f"#items li:has(small:nth-child(3):text-is('{number}')) a")
    assert titles(page) == [f"{AISLES[0].upper()} NO.{number}"]
    expect(page.locator("#topics")).to_be_hidden()
    page.fill("#search", str(number))
    assert page.locator("#topics .name small").all_text_contents() == [f"#{home}"]
    page.click("#notice a")
    expect(page.locator("#topic-title small")).to_have_text(f"topic #{number}")
    expect(visit("plain", anchor="#item=gone").locator("#notice")).to_contain_text("no item gone")


def test_an_item_shows_every_one_of_its_topics(visit, output):
    page, homes = visit("plain"), table(output / "plain", "item_topics")
    smallest = homes.nsmallest(3, "weight")
    assert smallest.weight.max() < 0.01
    for item in [*smallest.item_id, "150"]:
        page.evaluate(f"go('#item={item}')")
        rows = page.locator("#products li li").all_inner_texts()
        found = {int(re.findall(r"#(\d+)", row)[-1]): figures(row)[-1] for row in rows}
        expected = homes[homes.item_id == item].set_index("topic_id").weight.to_dict()
        assert found == pytest.approx(expected, abs=1e-3)


def test_an_item_that_has_no_room_for_its_topics_counts_them(visit, output, monkeypatch):
    monkeypatch.setattr(products, "_HOME_CELLS", 100)
    monkeypatch.setattr("urnlda.report.content._RANKED_CELLS", 1)
    folder = shutil.copytree(output / "plain", output / "small/plain")
    assert main(["report", f"--model={folder}", "--engine=local"]) == 0
    homes = table(folder, "item_topics")
    item = homes.item_id.value_counts().index[0]
    own = homes.weight[homes.item_id == item]
    listed = table(folder, "topic_items").query("item_id == @item and rank <= 3")
    page = visit("small/plain", anchor=f"#item={item}")
    *rows, last = page.locator("#products li li").all_inner_texts()
    assert {*listed.topic_id} <= {int(re.findall(r"#(\d+)", row)[-1]) for row in rows}
    assert last.startswith(f"{len(own) - len(rows)} smaller topic")
    assert sum(figures(row)[-1] for row in [*rows, last]) == pytest.approx(1, abs=0.004)


def test_an_items_share_of_a_topic_is_the_same_wherever_it_is_shown(visit):
    page = visit("plain")
    for words in ("bananas", "creme", "knob"):
        page.fill("#search", words)
        matching = page.locator("#lists .rows .part").first
        said = matching.inner_text()
        matching.click()
        page.click("#more-items")
        assert said == f"{page.inner_text('#items .match > span')} matching"


def test_a_search_under_a_filter_shows_what_the_filter_keeps_out(visit):
    page = visit("curated", anchor="#show=hidden")
    page.fill("#search", AISLES[4])
    expect(page.locator("#found")).to_contain_text("1 topic matches outside the filter")
    expect(page.locator("#outside a")).to_contain_text([AISLES[4]], ignore_case=True)


def test_a_search_finds_a_merged_topics_number(visit, output):
    merged, page = aisle_topics(output / "plain")[1], visit("later")
    for words in (str(merged), f"#{merged}"):
        page.fill("#search", words)
        expect(page.locator("#notice")).to_contain_text(f"#{merged} was merged into {MARKUP}")
    expect(page.locator("#topics .name")).to_contain_text([MARKUP])


@pytest.mark.parametrize("words", ["door mat", "doormat", "Door-mats", "doormats"])
def test_a_search_finds_words_whether_they_are_written_apart_or_as_one(visit, words):
    page = visit("plain")
    page.fill("#search", words)
    assert sorted(titles(page)) == [TITLES[54], TITLES[53]]


def test_flagged_topics_are_marked_in_totals_themes_and_an_items_list(visit, output):
    hidden = topics_of(output / "curated").query("hidden").iloc[0]
    page, said = visit("curated"), f"1 hidden ({hidden.share:.1%})"
    expect(page.locator("#found")).to_contain_text(said)
    page.fill("#search", AISLES[2])
    expect(page.locator("#found")).to_contain_text(said)
    expect(page.locator("#products li li").first.locator(".flag")).to_have_text("hidden")
    page = visit("curated", anchor="#show=themes")
    page.click(f"#themes a:has(.name .flag:text-is('{said}'))")
    expect(page.locator("#topic-curation")).to_contain_text(said)


@pytest.mark.parametrize(
    "keys", [["Control+a"], ["Backspace"] * 9, ["Enter"], ["Tab"]], ids=lambda keys: keys[0]
)
def test_back_returns_to_each_search_and_not_to_each_key(visit, keys):
    page, moves_on = visit("plain"), keys[0] in ("Enter", "Tab")
    page.click("#search")
    for key in [*"boz", "Backspace", "x", "Home", *"lunch ", "End", *keys]:
        page.keyboard.press(key)
    if moves_on:
        page.press("#search", "End")
    page.keyboard.type(" red" if moves_on else "door")
    for earlier in ("lunch box", ""):
        page.go_back()
        expect(page.locator("#search")).to_have_value(earlier)


@pytest.mark.parametrize("section", ["changed", "terms", "health"])
def test_a_section_link_keeps_the_open_topic_and_takes_the_focus(visit, section):
    page = visit("plain", anchor="#topic=1&q=red")
    page.click("#more-items")
    items, link = shown(page), page.locator(f"a[href$='section={section}']")
    link.press("Enter")
    expect(page.locator(f"#{section} h2")).to_be_focused()
    expect(page.locator(f"#{section} h2")).to_be_in_viewport()
    expect(page.locator("#detail")).to_be_visible()
    expect(page.locator("#search")).to_have_value("red")
    assert shown(page) == items
    page.go_back()
    expect(link).to_be_focused()
    expect(visit("plain", anchor=f"#{section}").locator(f"#{section} h2")).to_be_in_viewport()


@pytest.mark.parametrize(
    ("change", "is_kept"), [("born", True), ("split", False), ("merged", False)]
)
def test_an_old_manifests_shares_are_dropped_where_they_were_adjusted(change, is_kept):
    old = json.loads((Path(__file__).parent / "format-3/runs/two/manifest.json").read_text())
    old["metrics"]["topic_changes"] = {"kept": 2, change: 1}
    assert upgraded(old)["previous_shares"] == (old["previous_shares"] if is_kept else {})
    assert old["previous_shares"]


def test_an_earlier_name_that_may_be_a_users_words_is_not_told(output):
    now, before = (
        TopicSet.model_validate_json((output / run / "_model/model.json").read_text())
        for run in ("forced", "curated")
    )
    assert MARKUP in str(edits(now, before, tells_names=True))
    assert MARKUP not in str(edits(now, before, tells_names=False))
