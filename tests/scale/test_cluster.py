"""The five steps on a cluster, and what happens when the cluster fails."""

import os
import socket

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from numpy.testing import assert_array_equal
from tornado.iostream import IOStream

import steepest as st
from steepest.cli import main
from steepest.data import dask as collections
from steepest.data.block import Block
from steepest.data.cluster import ClusterSource
from steepest.errors import InputError
from steepest.linear.spec import ModelSpec
from steepest.linear.training import train

EDGES = (0, 900, 900, 901, 3000)


@pytest.fixture
def table(tmp_path, monkeypatch):
    """A frame, and the same rows as uneven files in parts/. Only the last has the town "west"."""
    random, rows = np.random.default_rng(0), EDGES[-1]
    frame = pd.DataFrame(random.normal(size=(rows, 3)), columns=list("abc"))
    frame["town"] = np.where(np.arange(rows) > 2500, "west", random.choice(["north", "south"], rows))
    frame["price"] = frame.a**2 + 2 * frame.b + (frame.town == "west") + random.normal(size=rows)
    frame["grade"] = np.array(["low", "middle", "high"])[np.digitize(frame.price, [0, 2])]
    frame.loc[::50, "c"] = np.nan
    monkeypatch.chdir(tmp_path)
    os.mkdir("parts")
    for place, (start, stop) in enumerate(zip(EDGES, EDGES[1:], strict=False)):
        frame[start:stop].to_parquet(f"parts/{place}.parquet", index=False)
    return frame


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({"label": "price", "ignore": "grade", "model": "linear", "improve": False}, 1e-11),
        ({"label": "grade", "ignore": "price", "improve": False}, 1e-6),
        ({"label": "price", "ignore": "grade"}, 1e-9),
    ],
    ids=["least squares", "softmax", "all five steps"],
)
def test_memory_files_and_dask_give_one_model(cluster, table, options, tolerance):
    wanted = st.fit(table, **options).fitted.linear.in_data_units
    for rows, where in [
        ("parts/*.parquet", {}),
        ("parts/*.parquet", {"scheduler": cluster.scheduler_address}),
        (dd.from_pandas(table, npartitions=3), {}),
    ]:
        found = st.fit(rows, **options, **where).fitted.linear.in_data_units
        assert found == pytest.approx(wanted, rel=0, abs=tolerance)


def test_the_commands_run_on_a_cluster(cluster, table, capsys):
    there = ["--scheduler", cluster.scheduler_address]
    fit = "fit parts/*.parquet --label price --ignore grade --no-improve --out m.json"
    assert main([*fit.split(), *there]) == 0
    outputs = []
    for where in ([], there):
        capsys.readouterr()
        assert main(["predict", "m.json", "parts/*.parquet", *where]) == 0
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1]
    assert len(outputs[0].splitlines()) == 1 + len(table)


def test_a_killed_worker_changes_no_bit(client, tmp_path):
    random, blocks = np.random.default_rng(0), []
    for rows in (500, 1234, 800, 300):
        X = random.normal(size=(rows, 4))
        blocks.append(Block(rows, X, labels=(X.sum(axis=1) > random.logistic(size=rows)).astype(np.int32)))
    source, spec = ClusterSource.spread(client, blocks), ModelSpec.named("logistic", classes=2)
    wanted = train(spec, source)

    def dies_once(block):
        """Ends its worker's process on a part's seventh visit, which is in the middle of the steps."""
        if block.stored == 1234:
            with open(tmp_path / "visits", "ab") as visits:
                visits.write(b".")
            if (tmp_path / "visits").stat().st_size == 7:
                os._exit(1)
        return block

    found = train(spec, source.map(dies_once))
    assert (tmp_path / "visits").stat().st_size > 7
    assert_array_equal(found.weights, wanted.weights)


def test_rows_stay_on_their_workers(client, monkeypatch):
    """The client and the scheduler live in this process, so its reads are their traffic."""
    read, received = IOStream.read_into, []

    def counted(stream, buffer, *arguments):
        received.append(len(buffer))
        return read(stream, buffer, *arguments)

    def between_workers():
        return sum(client.run(lambda dask_worker: dask_worker.state.transfer_incoming_count_total).values())

    X = da.random.default_rng(0).normal(size=(1_000_000, 8), chunks=(250_000, 8)).persist()
    y = (X[:, 0] + da.sin(50 * X[:, 1]) > 0).persist()
    y.sum().compute()
    before = between_workers()
    monkeypatch.setattr(IOStream, "read_into", counted)
    model = st.LogisticRegression().fit(X, y)
    assert model.coef_[0, 0] > 1
    assert 0 < sum(received) < X.nbytes / 100
    assert between_workers() == before


def test_an_unreachable_scheduler_is_named(table, capsys, monkeypatch):
    monkeypatch.setattr(collections, "CONNECT_SECONDS", 0.3)
    with open("m.json", "w") as old, socket.socket() as closed:
        old.write("the old model")
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert main(f"fit parts/*.parquet --label price --out m.json --scheduler {address}".split()) == 2
    assert f"Cannot reach a Dask scheduler at {address}" in capsys.readouterr().err
    with open("m.json") as old:
        assert old.read() == "the old model"


def test_a_scheduler_with_no_workers_is_named(table, monkeypatch, loopback):
    monkeypatch.setattr(collections, "CONNECT_SECONDS", 1)
    with LocalCluster(n_workers=0, **loopback) as idle, pytest.raises(InputError, match="has no workers"):
        st.fit("parts/*.parquet", label="price", scheduler=idle.scheduler_address)


def test_a_bad_row_is_named_from_a_worker(cluster, table):
    for place in range(3):
        table[["a", "b", "price"]].to_csv(f"parts/{place}.csv", index=False)
    with open("parts/2.csv", "a") as last:
        last.write("1,2,3,4,5\n1,2,3\n" * 2)
    with pytest.raises(InputError, match=r"(?=.*2\.csv)(?=.*3,?002)"):
        st.fit("parts/*.csv", label="price", scheduler=cluster.scheduler_address)


def test_a_scheduler_that_goes_away_is_named(loopback, monkeypatch):
    monkeypatch.setattr(collections, "CONNECT_SECONDS", 1)
    with (
        LocalCluster(n_workers=1, processes=False, protocol="tcp", **loopback) as doomed,
        pytest.raises(InputError, match="Lost the connection"),
        collections.connected(doomed.scheduler_address) as spread,
    ):
        source = spread([1, 2, 3])
        assert source.reduce(abs) == 6
        doomed.close()
        source.reduce(abs)
