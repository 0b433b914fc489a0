import pytest


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on loopback."""
    with pytest.importorskip("distributed").LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    ) as started:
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
