import numpy as np
import polars as pl
import pytest
from reading import matrix_of, prepared, saved, small_pieces

from steepest.data.folds import shuffled
from steepest.errors import InputError
from steepest.tables.reading import ReadOptions


@pytest.mark.parametrize("count", [1, 2, 17, 64, 1000, 70_001])
def test_a_shuffle_is_a_permutation(count):
    assert sorted(shuffled(np.arange(count), count, "key")) == list(range(count))


def test_a_shuffle_of_billions_needs_no_table():
    places = shuffled(np.arange(2**33, 2**33 + 1000), 2**33 + 1000, "key")
    assert len(set(places)) == 1000
    assert 0.45 < (places / 2**33).mean() < 0.55


@pytest.mark.parametrize("count", [30, 150, 4096])
def test_rows_are_held_out_evenly_and_independently(count):
    held = np.array([shuffled(np.arange(count), count, f"{seed} 0") < count // 5 for seed in range(600)])
    share = count // 5 / count
    assert np.abs(held.mean(axis=0) - share).max() < 5 * np.sqrt(share * (1 - share) / 600)
    for lag in (1, 2, 7, 8, 16, count // 2):
        together = (held[:, lag:] & held[:, :-lag]).mean()
        assert together == pytest.approx(share * (count // 5 - 1) / (count - 1), rel=0.15)


def frame(rows, **columns):
    return pl.DataFrame({"x": np.arange(rows) + 0.5, "y": np.sin(np.arange(rows))} | columns)


def folds_of(found):
    return list(found.independence.folds(found.train))


def rows_of(blocks):
    return matrix_of(blocks)[0][:, 0].astype(int)


@pytest.mark.parametrize(
    ("rows", "share", "test"), [(20_640, 0.2, 4128), (891, 0.2, 179), (10, 0.3, 3), (3, 0.9, 1), (9, 0, 0)]
)
def test_counts_are_exact(rows, share, test):
    found = prepared(frame(rows), label="y", test_size=share)
    assert (found.rows.train, found.rows.test) == (rows - test, test) == (found.train.shape.rows, found.test.shape.rows)


def test_classes_keep_their_shares_in_the_split_and_in_every_fold():
    found = prepared(frame(1001, y=["a"] * 900 + ["b"] * 100 + ["c"]), label="y")
    assert np.bincount(matrix_of(found.test)[1], minlength=3).tolist() == [181, 20, 0]
    inside = [fold.validation for fold in folds_of(found)]
    assert [np.count_nonzero(matrix_of(fold)[1] == 1) for fold in inside] == [16] * 5
    assert sorted(np.concatenate([rows_of(fold) for fold in inside])) == sorted(rows_of(found.train))
    (block,), (_, validates) = found.train, found.independence.deal(found.train)[3]
    assert (rows_of([block.pick(validates[block.own(block.units)])]) == rows_of(inside[3])).all()
    assert not set(rows_of(folds_of(found)[3].training)) & set(rows_of(inside[3]))


@pytest.mark.parametrize("options", [{}, {"label": "kind"}, {"split_by": "when"}, {"group": "shop"}])
def test_a_row_s_place_depends_on_the_seed_and_not_on_the_batches(tmp_path, monkeypatch, options):
    random = np.random.default_rng(0)
    kinds = random.choice(["a", "b", "c", ""], 3000)
    table = frame(3000, kind=kinds, when=random.integers(0, 500, 3000), shop=random.integers(0, 60, 3000))
    options = {"label": "y"} | options
    whole = prepared(table, **options)
    small_pieces(monkeypatch, 9000)
    for source in (table, saved(tmp_path, table.write_csv())):
        found = prepared(source, **options)
        assert (rows_of(found.test) == rows_of(whole.test)).all()
        assert (rows_of(folds_of(found)[1].validation) == rows_of(folds_of(whole)[1].validation)).all()
    assert (set(rows_of(prepared(table, seed=1, **options).test)) == set(rows_of(whole.test))) == (
        "split_by" in options
    )


def test_the_latest_rows_are_held_out_even_beside_a_wild_time():
    when = np.random.default_rng(0).permutation(1000).astype(float)
    when[when == 0], when[when == 1] = -1e15, np.nan
    found = prepared(frame(1000, when=when), label="y", split_by="when")
    assert found.independence.kind == "time"
    assert sorted(when[rows_of(found.test)]) == list(range(800, 1000))
    folds = [when[rows_of(fold.validation)] for fold in reversed(folds_of(found))]
    assert all(110 < len(fold) < 130 for fold in folds) and len(folds) == 3
    assert all(np.nanmax(earlier) < later.min() for earlier, later in zip(folds, folds[1:], strict=False))


def test_groups_stay_whole():
    shops = np.array([f"shop {row % 40}" for row in range(1000)])
    found = prepared(frame(1000, shop=shops), label="y", split_by="shop")
    sides = [set(shops[rows_of(side)]) for side in (found.test, *(fold.validation for fold in folds_of(found)))]
    assert (found.independence.kind, found.rows.test) == ("groups", 200)
    assert [len(sides[0]), *sorted(map(len, sides[1:]))] == [8, 6, 6, 6, 7, 7]
    assert len(set.union(*sides)) == 40
    assert found.cleaning.feature_names == ["x"]
    with pytest.raises(InputError, match="Cannot split the table by 'shop'"):
        prepared(frame(9, shop=["a"] * 9), ReadOptions(), label="y", group="shop")
