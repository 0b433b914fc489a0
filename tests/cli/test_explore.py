import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import silhouette_score

import steepest


@pytest.fixture
def shoppers(tmp_path):
    """shoppers.csv: 150, 100 and 50 rows in three groups, in columns of very different units."""
    random, group = np.random.default_rng(0), np.repeat([0, 1, 2], [150, 100, 50])
    random.shuffle(group)
    frame = pl.DataFrame(
        {
            "id": [f"{index:05}" for index in range(300)],
            "income": np.array([3e4, 9e4, 6e4])[group] + random.normal(0, 4e3, 300),
            "share": np.array([0.1, 0.1, 0.5])[group] + random.normal(0, 0.02, 300),
            "visits": np.array([9, 2, 5])[group] + random.normal(0, 0.5, 300),
        }
    )
    frame.write_csv(tmp_path / "shoppers.csv")
    return frame, group


def standardised(frame):
    values = frame.drop("id").to_numpy()
    return (values - values.mean(axis=0)) / values.std(axis=0)


def test_cluster_finds_the_groups_and_describes_them_in_their_units(run, shoppers):
    frame, group = shoppers
    found = run("cluster shoppers.csv --json --out rows.csv --keep id --out model.json").json
    assert [each["rows"] for each in found["clusters"]] == [150, 100, 50]
    assert found["silhouette"] == pytest.approx(silhouette_score(standardised(frame), group))
    assert found["clusters"][1]["typical"]["income"] == pytest.approx(frame["income"].filter(group == 1).mean())
    assert found["clusters"][2]["description"].startswith("high share (0.")
    assert "stand well apart" in found["verdict"]
    rows = pl.read_csv("rows.csv", schema_overrides={"id": pl.String})
    assert (rows["id"].to_list(), rows["cluster"].to_list()) == (frame["id"].to_list(), group.tolist())
    assert [int(row["cluster"]) for row in run("predict model.json shoppers.csv").rows] == group.tolist()
    assert run("show model.json --json").json == found
    assert "this number has the highest silhouette" in run("show model.json").text
    assert steepest.load("model.json").predict(frame.reverse()).tolist() == group[::-1].tolist()


@pytest.mark.parametrize("columns", [1, 2, 8])
@pytest.mark.parametrize("shape", ["normal", "uniform"])
def test_a_single_cloud_is_not_called_clustered(columns, shape):
    cloud = getattr(np.random.default_rng(0), shape)(size=(600, columns))
    assert "no clear groups" in steepest.cluster(pl.DataFrame(cloud, orient="row")).to_dict()["verdict"]


def test_gaps_dates_and_categories_are_described_as_they_are(run):
    early = np.arange(80) < 50
    pl.DataFrame(
        {
            "size": [None if index % 5 == 0 else 10.0 if first else 90.0 for index, first in enumerate(early)],
            "day": np.where(early, "2020-03-02", "2024-03-04"),
            "town": np.where(early, "north", "south"),
        }
    ).write_csv("mixed.csv")
    typical = run("cluster mixed.csv --clusters 2 --json").json["clusters"][1]["typical"]
    assert (typical["size"], typical["size (missing)"]) == pytest.approx((90, 0.2))
    assert (typical["day"], typical["town"]) == ("2024-03-04", "south")


def test_reduce_writes_the_scaled_tables_singular_vectors(run, shoppers):
    left, singular, _ = np.linalg.svd(standardised(shoppers[0]), full_matrices=False)
    found = run("reduce shoppers.csv --json --out model.json").json
    np.testing.assert_allclose(found["explained_variance_ratio"], (singular**2 / 900)[:2])
    rows = run("reduce shoppers.csv --components 2 --out -").rows
    written = np.array([[row["component_1"], row["component_2"]] for row in rows], float)
    np.testing.assert_allclose(np.abs(written), np.abs(left * singular)[:, :2], atol=1e-9)
    np.testing.assert_allclose(steepest.load("model.json").transform("shoppers.csv"), written, atol=1e-9)
    assert "1 component (the fewest that keep 50%)" in run("reduce shoppers.csv --components 50%").text


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("cluster shoppers.csv --clusters 301", "Cannot make 301 clusters"),
        ("cluster shoppers.csv --clusters 0", "--clusters must be"),
        ("reduce shoppers.csv --components 4", "the most is 3"),
        ("reduce shoppers.csv --components many", "neither a number"),
        ("cluster shoppers.csv --out shoppers.csv", "would overwrite an input"),
        ("reduce shoppers.csv --report old.json", "Give each its own file"),
        ("cluster shoppers.csv --json --out -", "standard output"),
        ("cluster shoppers.csv --keep nothing", "no column 'nothing'"),
    ],
)
def test_bad_wishes_are_refused_and_write_nothing(run, shoppers, tmp_path, command, message):
    (tmp_path / "old.json").write_text("old")
    assert message in run(command, "--out old.json", status=2).err
    assert (tmp_path / "old.json").read_text() == "old"


def test_a_saved_model_refuses_what_it_cannot_do_and_notices_damage(run, shoppers, tmp_path):
    run("cluster shoppers.csv --clusters 3 --out model.json")
    assert "steepest fit" in run("test model.json shoppers.csv", status=2).err
    assert "steepest fit" in run("predict model.json shoppers.csv --explain", status=2).err
    saved = json.loads((tmp_path / "model.json").read_text())
    saved["model"]["clusters"]["means"]["shape"] = [1, 9]
    (tmp_path / "model.json").write_text(json.dumps(saved))
    assert "damaged" in run("show model.json", status=2).err
