import pytest


@pytest.fixture(scope="session")
def loopback():
    """Options for a cluster that only this machine can reach, on free ports and with no dashboard."""
    pages = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    return {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": pages, "silence_logs": 50}


@pytest.fixture(scope="session")
def cluster(loopback):
    """Two worker processes."""
    with pytest.importorskip("distributed").LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as started:
        yield started


@pytest.fixture
def client(cluster):
    with pytest.importorskip("distributed").Client(cluster) as connected:
        connected.wait_for_workers(2)
        yield connected


@pytest.fixture(params=["threads", "cluster"])
def anywhere(request):
    """Dask's own threads, and then a cluster."""
    if request.param == "cluster":
        request.getfixturevalue("client")
