"""The page, in real Chromium."""

import contextlib
import itertools
import json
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
from urnlda.report.map import bubbles, topic_points
from urnlda.report.page import render

TITLES = {
    0: "</script><script>window.injected = 1</script>",
    1: '<img src=x onerror="window.injected = 1"> & {{ 7 * 7 }}',
    25: "クリスマスの飾り",
    26: "إبريق شاي",
    50: "Crème brûlée set",
    51: "Poppy's playhouse",
    52: "Lunch box, red",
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
    night("forced", events[::10], 0, "--force-publish", "--curation=none")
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
        for words in (topic.name, str(topic.topic_id)):
            page.fill("#search", words)
            expect(page.locator("#topics a").first).to_contain_text(topic.name)


@either_size
def test_a_curated_run_shows_its_names_flags_and_changes(visit, output, size):
    page, names = visit("curated", size), table(output / "plain", "topics").name
    old = names[aisle_topics(output / "plain")].tolist()
    for place in ("#themes", "#map", "#changes"):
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
