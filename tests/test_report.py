"""The page, in real Chromium."""

import contextlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy import sparse
from scipy.spatial import distance

from browser import chromium
from helpers import aisle_topics, grocer, manifest_of, table
from urnlda.cli import main
from urnlda.report.map import topic_points

TITLES = {
    0: "</script><script>window.injected = 1</script>",
    1: '<img src=x onerror="window.injected = 1"> & {{ 7 * 7 }}',
    25: "クリスマスの飾り",
    26: "إبريق شاي",
    50: "Crème brûlée set",
    51: "Poppy's playhouse",
}
MARKUP = "<img src=x onerror=injected=1>"
DESK, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
either_size = pytest.mark.parametrize("size", [DESK, PHONE], ids=["desk", "phone"])


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    """A plain run, a curated one, one that was forced, and two that were refused."""
    folder, (events, items) = tmp_path_factory.mktemp("report"), grocer()
    events["user_id"] = [f"private-{n}" for n in events.user_id]
    items.assign(title=[TITLES.get(*each) for each in items.values]).to_csv(folder / "items.csv")
    (folder / "edges.csv").write_text("src,dst\nbrand-new,0\nbrand-new,25\n")

    def night(run_id, rows, status, *flags):
        (folder / "events.csv").write_text(rows.to_csv(index=False) + ",1,2024-06-01\n" * 170)
        job = ["train", *(f"--{name}={folder}/{name}.csv" for name in ("events", "edges", "items"))]
        job += [f"--output={folder}", f"--run-id={run_id}", "--engine=local", "--topics=6"]
        job += ["--set=model.alpha_sum=1", "--sweeps=100", "--warm-start=latest"]
        assert main([*job, "--set=gate.held_out=0.1", *flags]) == status

    night("plain", events, 0)
    ids = aisle_topics(folder / "plain")
    entries = (
        f"id = {ids[0]}\nname = '{MARKUP}'\nmerge = [{ids[1]}]",
        f"id = {ids[2]}\nhidden = true",
    )
    (folder / "topics.toml").write_text("".join(f"[[topic]]\n{each}\n" for each in entries))
    night("thin", events[::10], 3)
    night("scrambled", events.assign(item_id=np.roll(events.item_id, 7)), 3)
    fewer = events[(events.item_id // 25 != 4) | (events.index % 2 == 0)]
    night("curated", fewer, 0, f"--curation={folder}/topics.toml")
    night("forced", events[::10], 0, "--force-publish")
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
    for said in (f"{gain:.2f} ±", "Warm start from run plain", "Used in training", "Recall@20"):
        assert said in health
    share = 170 / manifest["events"]["rows_read"]
    assert f"170\t{share:.1%}" in page.locator("tr", has_text="no user").inner_text()


def test_a_link_opens_on_a_topic_with_the_tables_items_and_figures(visit, output):
    topic = table(output / "plain", "topics").iloc[aisle_topics(output / "plain")[3]]
    page = visit("plain", anchor=f"#topic={topic.topic_id}")
    expect(page.locator("#topic-title")).to_contain_text(topic["name"])
    expect(page.locator("#topic-facts")).to_contain_text(f"Audience: {topic.n_users} users")
    page.click("#more-items")
    listed = table(output / "plain", "topic_items").query("topic_id == @topic.topic_id")
    rows = [each.split("\n") for each in page.locator("#items li").all_inner_texts()]
    listed = listed.nsmallest(len(rows), "rank")
    assert len(rows) > 20
    assert [row[2] for row in rows] == list(listed.item_id.astype(str))
    np.testing.assert_allclose([float(r[3][:-1]) / 100 for r in rows], listed.probability, 0.01)
    weeks = table(output / "plain", "topic_trends").period_start.nunique()
    assert page.locator("#trend circle").count() == weeks


def test_a_product_has_its_topics_and_weights_even_if_only_the_graph_placed_it(visit, output):
    page, homes = visit("plain"), table(output / "plain", "item_topics")
    page.fill("#search", "brand-new")
    expect(page.locator("#products")).to_contain_text("placed by the graph")
    weights = [float(each[:-1]) for each in page.locator("#products .share").all_text_contents()]
    expected = homes.query("item_id == 'brand-new'").weight.nlargest(2)
    np.testing.assert_allclose(weights[:2], 100 * expected, atol=0.6)


def test_search_takes_any_script_a_name_a_number_and_a_curly_apostrophe(visit, output):
    page, typed = visit("plain"), {"</SCRIPT>": 0, "飾り": 25, "شاي": 26, "creme": 50, "y’s": 51}
    for words, item in {**typed, "onerror": 1}.items():
        page.fill("#search", words)
        assert page.locator("#products > li > bdi").all_text_contents() == [TITLES[item]]
    for topic in table(output / "plain", "topics").itertuples():
        for words in (topic.name, str(topic.topic_id)):
            page.fill("#search", words)
            expect(page.locator("#topic-title")).to_contain_text(topic.name)


@either_size
def test_a_curated_run_shows_its_names_flags_and_changes(visit, output, size):
    page, names = visit("curated", size), table(output / "plain", "topics").name
    old = names[aisle_topics(output / "plain")].tolist()
    for place in ("#topics", "#map", "#changes"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    page.click("#topics a >> nth=-1")
    expect(page.locator("#changes")).to_contain_text(f"merged {old[1]}")
    expect(page.locator("#movers li", has_text="falling").first).to_contain_text(old[4])
    page.evaluate(f"location.hash = 'topic={aisle_topics(output / 'plain')[1]}'")
    expect(page.locator("#topic-title")).to_contain_text(MARKUP)
    page.select_option("#filter", "hidden")
    expect(page.locator("#topics a")).to_contain_text([old[2]])
    assert page.locator("#topics .flag").all_text_contents() == ["hidden"]


def test_on_a_phone_a_tapped_topic_comes_into_view_and_the_map_scrolls(visit):
    page = visit("plain", PHONE)
    for target in ("#topics a >> nth=2", "#map text >> nth=0"):
        page.tap(target)
        expect(page.locator("#topic-title")).to_be_in_viewport()
    page.hover("#map")
    before = page.evaluate("scrollY")
    page.mouse.wheel(0, 200)
    page.wait_for_function(f"() => scrollY > {before}")


def test_it_works_by_keyboard(visit):
    page = visit("plain")
    first = page.text_content("#topic-title")
    page.press("#topics a >> nth=0", "Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#topic-title")).not_to_have_text(first)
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
