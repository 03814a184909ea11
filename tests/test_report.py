"""The page, in real Chromium."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from scipy import sparse
from scipy.spatial import distance

from browser import chromium
from helpers import planted, table
from urnlda.cli import main
from urnlda.report.map import topic_points

TITLES = {
    0: "</script><script>window.injected = 1</script>",
    1: '<img src=x onerror="window.injected = 1"> & {{ 7 * 7 }}',
    25: "クリスマスの飾り",
    26: "إبريق شاي",
    50: "Crème brûlée set",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, log = tmp_path_factory.mktemp("report"), planted()
    events = pd.DataFrame({"user_id": [f"private-{n}" for n in log.users], "item_id": log.items})
    events["title"] = [TITLES.get(item, f"item {item}") for item in log.items]
    (folder / "events.csv").write_text(events.to_csv(index=False) + ",1,\n" * 17)
    flags = [f"--events={folder}/events.csv", f"--output={folder}", "--run-id=a", "--engine=local"]
    assert main(["train", *flags, "--topics=8", "--sweeps=100", "--set=recommend.count=0"]) == 0
    return folder / "a"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser, folder):
    page, faults, address = browser.new_page(offline=True), [], (folder / "report.html").as_uri()
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda request: request.url == address or faults.append(request.url))
    page.goto(address)
    yield page
    assert page.evaluate("window.injected") is None
    page.close()
    assert faults == []


def shown(page):
    return page.locator("#items bdi").all_text_contents()


def test_it_shows_each_topics_items_the_charts_and_what_was_dropped(page, folder):
    for topic, rows in table(folder, "topic_items").sort_values("rank").groupby("topic_id"):
        page.select_option("#topics", str(topic))
        best = int(rows.item_id.iloc[0])
        assert shown(page)[0] == TITLES.get(best, f"item {best}")
    assert page.locator("#map .trace").first.locator(".point").count() == 8
    assert page.locator("#trace .point").count() == 11
    assert page.locator("#flagged li").count() == table(folder, "topics").flag.count() > 0
    assert "17" in page.locator("tr", has_text="no user").inner_text()
    assert "private-" not in page.content()


def test_search_finds_titles_in_any_script_and_markup_stays_text(page):
    for typed, item in {"</SCRIPT>": 0, "onerror": 1, "飾り": 25, "شاي": 26, "creme": 50}.items():
        page.fill("#search", typed)
        assert page.locator("#items .match bdi").all_text_contents() == [TITLES[item]]


def test_markup_stays_text_on_the_map(page):
    for point in range(8):
        page.evaluate(f"Plotly.Fx.hover('map', [{{curveNumber: 0, pointNumber: {point}}}])")
        name = page.evaluate(f"nameOf(ranked(topics[{point}], 0)[0].item)")
        expect(page.locator(".hovertext")).to_contain_text(name)  # Plotly throttles hovers.


def test_it_works_by_keyboard(page):
    first = page.text_content("#topic-title")
    for key in ("Tab", "Tab", "ArrowDown"):
        page.keyboard.press(key)
    assert page.text_content("#topic-title") != first
    popular = shown(page)
    for key in ("Tab", "End"):
        page.keyboard.press(key)
    assert shown(page) != popular


def test_it_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.reload()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_report_job_writes_the_same_page_again(folder):
    before = Path(folder, "report.html").read_bytes()
    Path(folder, "report.html").unlink()
    assert main(["report", f"--model={folder.parent}", "--engine=local"]) == 0
    assert Path(folder, "report.html").read_bytes() == before


def test_the_map_spreads_topics_out_and_keeps_like_ones_together():
    rng, family = np.random.default_rng(0), np.arange(60) % 6
    weights = rng.random((60, 180)) * (np.arange(180) % 6 == family[:, None])
    apart = distance.squareform(distance.pdist(topic_points(sparse.csr_array(weights))))
    np.fill_diagonal(apart, np.inf)
    assert (family[apart.argmin(axis=1)] == family).mean() > 0.95
    assert np.median(apart.min(axis=1)) > 0.025
