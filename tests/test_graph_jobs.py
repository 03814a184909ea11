import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from helpers import table
from urnlda import InputError, OutputError, cli
from urnlda.dataflow.files import LocalFiles
from urnlda.graph import building
from urnlda.graph.building import from_items, require_free
from urnlda.pipelines import build_graph
from urnlda.settings import resolve


def main(arguments):
    return cli.main([*arguments, "--engine=local"])


def test_evaluate_agrees_with_a_dense_computation(run, shop, tmp_path, capsys):
    pairs = shop.events.query("user_id != 999")[["user_id", "item_id"]].reset_index(drop=True)
    known, held = pairs[pairs.index % 4 > 0], pairs[pairs.index % 4 == 0]
    known.to_parquet(tmp_path / "known.parquet")
    (tmp_path / "held.csv").write_text(held.to_csv(index=False) + "0,never seen\n")
    flags = [f"--events={tmp_path}/known.parquet", f"--held-out={tmp_path}/held.csv"]
    assert main(["evaluate", f"--model={run.path}", *flags, "--set=evaluate.alpha=0.1"]) == 0
    scores = json.loads(capsys.readouterr().out)

    listed = table(run, "topic_items").pivot(
        index="topic_id", columns="item_id", values="probability"
    )
    phi = listed.T.fillna((1 - listed.sum(axis=1)) / listed.isna().sum(axis=1)).T.to_numpy()
    has, theta = np.zeros((300, 100)), np.full((300, 12), 1 / 12)
    has[known.user_id, known.item_id] = 1
    for _ in range(30):
        theta = theta * ((has / (theta @ phi)) @ phi.T) + 0.1
        theta /= theta.sum(axis=1, keepdims=True)
    predicted = theta @ phi
    best = np.argsort(-predicted * (1 - has), axis=1)[:, :20]
    hits = (best[held.user_id] == held.item_id.to_numpy()[:, None]).any(axis=1)
    log_p = np.log(predicted[held.user_id, held.item_id])
    assert scores["perplexity"] == pytest.approx(np.exp(-log_p.mean()), rel=1e-4)
    assert scores["recall_at_20"] == pytest.approx(
        pd.Series(hits).groupby(held.user_id.values).mean().mean(), rel=0.01
    )
    assert scores["held_out"]["pairs_scored"] == len(held)
    assert scores["held_out"]["pairs_with_unseen_item"] == 1
    assert scores["perplexity"] < scores["popularity"]["perplexity"]
    assert list(scores["umass_at"]) == ["5", "10", "20", "30"]


def test_a_built_graph_is_tuned_on_and_the_file_is_a_config(shop, tmp_path, capsys):
    events, edges = f"--events={shop.folder}/events.parquet", tmp_path / "edges"
    job = ["build-graph", "--from=events", events, "--set=build.neighbours=3"]
    assert main([*job, f"--output={edges}"]) == 0
    built = pd.read_parquet(edges)
    assert (built.src.dtype, len(built)) == (np.int32, 300)
    assert (built.src // 25 == built.dst // 25).mean() > 0.8
    flags = [events, f"--edges={edges}", f"--edges={shop.folder}/edges.parquet", "--topics=4"]
    budget = ["--set=tune.trials=6", "--set=tune.sweeps=20", "--set=events.repeats=log"]
    assert main(["tune", *flags, *budget, f"--output={tmp_path}/tuned.toml"]) == 0
    assert capsys.readouterr().out.startswith("The graph ")
    assert resolve(tmp_path / "tuned.toml").events.repeats == "log"


def test_build_graph_replaces_its_own_output_and_nothing_else(tmp_path, capsys):
    (tmp_path / "items.csv").write_text(
        "item_id,words\n007,red mug\n008,blue mug\n009,\n007,red mug\n"
    )
    job = ["build-graph", "--from=text", f"--items={tmp_path}/items.csv", "--feature-col=words"]
    assert [main([*job, f"--output={tmp_path}/edges"]) for _ in range(2)] == [0, 0]
    assert pd.read_parquet(tmp_path / "edges")[["src", "dst"]].values.tolist() == [
        ["007", "008"],
        ["008", "007"],
    ]
    assert "1 no text, 1 repeated" in capsys.readouterr().err
    assert main([*job, f"--output={tmp_path}/items.csv"]) == 2
    assert sorted(each.name for each in tmp_path.iterdir()) == ["edges", "items.csv"]


def pairs_of(edges):
    return sorted(zip(edges["src"].to_pylist(), edges["dst"].to_pylist(), strict=True))


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("tags", ["Hard Rock| pop", "['hard rock']", "hard bop", " "]),
        ("tags", [[1, 2], [1], [3], []]),
        ("text", [["red", "mug"], ["mug"], ["pot"], None]),
        ("embedding", [[1.0, 0.0], [2.0, 1.0], [-1.0, 0.0], [float("nan"), 1.0]]),
        ("embedding", ["[1, 0]", "2 1", "[-1,0]", "1, x"]),
    ],
)
@pytest.mark.parametrize("frame", [pa.table, pd.DataFrame])
def test_features_are_read_as_lists_or_as_text(engine, frame, kind, values):
    items = frame({"item_id": range(4), "feature": values})
    assert pairs_of(from_items(engine, items, kind, ["feature"], resolve())) == [(0, 1), (1, 0)]


@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        ("text", "0,red,,\n1,red,tin,\n2,,tin,tall\n3,,,tall"),
        ("tags", "0,red,,\n1,red,tin,\n2,,tin,tall\n3,,,tall"),
        ("embedding", "0,1,0,0\n1,1,1,0\n2,0,1,1\n3,0,0,1"),
    ],
)
def test_several_feature_columns_are_combined(tmp_path, kind, rows):
    (tmp_path / "items.csv").write_text(f"item_id,a,b,c\n{rows}")
    job = ["build-graph", f"--from={kind}", f"--items={tmp_path}/items.csv"]
    columns = [f"--feature-col={name}" for name in "abc"]
    assert main([*job, *columns, f"--output={tmp_path}/edges"]) == 0
    edges = pd.read_parquet(tmp_path / "edges")
    assert sorted(edges.src + edges.dst) == ["01", "10", "12", "21", "23", "32"]


def test_shared_users_weigh_by_their_baskets_and_the_neighbours_popularity(engine):
    has = np.array([[1, 1, 0], [1, 1, 1], [0, 1, 1], [0, 1, 0]])
    shared = has.T @ (has / np.sqrt(has.sum(axis=1, keepdims=True))) / has.sum(axis=0) ** 0.3
    np.fill_diagonal(shared, 0)
    users, items = np.repeat(has.nonzero(), 2, axis=1)
    events, chosen = pa.table({"user_id": users, "item_id": items}), {"events.repeats": "count"}
    edges = build_graph._from_events(engine, events, resolve(chosen)).to_pandas()
    assert (0, 2) not in set(zip(edges.src, edges.dst, strict=True))  # One user alone has both.
    chosen["events.min_users_per_item"] = 1
    edges = build_graph._from_events(engine, events, resolve(chosen)).to_pandas()
    found = edges.pivot(index="src", columns="dst", values="weight").fillna(0)
    np.testing.assert_allclose(found, shared / shared.sum(axis=1, keepdims=True), rtol=1e-5)


def test_vectors_of_two_lengths_are_refused(engine):
    items = pa.table({"item_id": [1, 2], "v": [[1.0], [1.0, 2.0]]})
    with pytest.raises(InputError, match=r"differ in length: \[1, 2\]"):
        from_items(engine, items, "embedding", ["v"], resolve())


def test_a_folder_of_hidden_files_is_not_free(tmp_path):
    (tmp_path / ".git").mkdir()
    with pytest.raises(OutputError, match="did not write"):
        require_free(LocalFiles(), str(tmp_path))


def test_a_catalogue_past_the_limit_is_refused(engine, monkeypatch):
    monkeypatch.setattr(building, "MAX_GRAPH_ITEMS", 2000)
    items = pd.DataFrame({"item_id": range(2001), "text": "a"})
    with pytest.raises(InputError, match="holds up to 2,000"):
        from_items(engine, items, "text", ["text"], resolve())
