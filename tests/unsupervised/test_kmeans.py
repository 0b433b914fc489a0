import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import cluster

from steepest import InputError, KMeans
from steepest.data.block import Block
from steepest.data.source import MemorySource
from steepest.unsupervised import kmeans


def blobs(rows=600, columns=4, clusters=5, spread=4.0, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(0, clusters, rows)
    return rng.normal(0, spread, (clusters, columns))[truth] + rng.normal(size=(rows, columns)), truth


def squared_distances(X, centres):
    return np.square(X[:, None] - centres).sum(axis=2)


def lloyd(X, centres, weights, iterations):
    for _ in range(iterations):
        labels = squared_distances(X, centres).argmin(axis=1)
        centres = np.array([np.average(X[labels == k], 0, weights[labels == k]) for k in range(len(centres))])
    return centres


@pytest.mark.parametrize("seed", range(24))
def test_every_form_follows_the_textbook_iterations(seed):
    rng = np.random.default_rng(seed)
    rows, columns, clusters = rng.integers(500, 3000), rng.integers(1, 20), rng.integers(1, 12)
    X = blobs(rows, columns, 3, 1.0, seed)[0]
    X[rng.random(X.shape) < 0.3] = 0
    start, weights = (X[rng.permutation(np.flatnonzero(X[:, 0]))[:clusters]], rng.integers(seed % 2, 3, rows) + 0.0)
    weights[:] = weights if seed % 3 else 1
    given = [np.asarray, np.asfortranarray, sparse.csr_array, pd.DataFrame][seed % 4](X)
    model = KMeans(clusters, init=start, tol=0, max_iter=25).fit(given, sample_weight=weights)
    centres = lloyd(X, start, weights, 25)
    distances = squared_distances(X, centres)
    np.testing.assert_allclose(model.cluster_centers_, centres, atol=1e-11)
    np.testing.assert_array_equal(model.labels_, distances.argmin(axis=1))
    np.testing.assert_allclose(model.transform(given) ** 2, distances, atol=1e-10)
    assert model.inertia_ == pytest.approx(distances.min(axis=1) @ weights)
    assert model.score(given) == pytest.approx(-distances.min(axis=1).sum())


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_a_seed_gives_scikit_learns_clusters(init):
    X = blobs(spread=1.5)[0]
    ours, theirs = (kind(5, init=init, random_state=3).fit(X) for kind in (KMeans, cluster.KMeans))
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.n_iter_ == theirs.n_iter_


def test_offsets_and_far_clusters_change_nothing():
    X = blobs(spread=2)[0]
    plain = KMeans(5, init=X[:5], tol=0).fit(X)
    both = np.vstack([X + 1e8, X - 1e8])
    model = KMeans(10, init=np.vstack([both[:5], both[600:605]]), tol=0).fit(both)
    np.testing.assert_array_equal(model.labels_, np.r_[plain.labels_, plain.labels_ + 5])
    assert model.inertia_ == pytest.approx(2 * plain.inertia_, rel=1e-6)


def test_a_far_column_of_a_sparse_matrix_keeps_its_digits():
    X = blobs()[0] * (np.random.default_rng(0).random((600, 4)) < [0.5, 1, 0.5, 1])
    far = X + np.array([0, 1e8, 0, -1e9])
    plain, model = KMeans(5).fit(X).partial_fit(X), KMeans(5).fit(sparse.csr_array(far))
    np.testing.assert_array_equal(model.partial_fit(sparse.csr_array(far)).labels_, plain.labels_)
    np.testing.assert_allclose(model.transform(sparse.csr_array(far)), plain.transform(X), atol=1e-5)
    np.testing.assert_allclose(model.transform(sparse.csr_array(X)), model.transform(X))


def test_a_tiny_far_cluster_among_many_rows_is_found():
    X = blobs(200_000, 3, 3, 10)[0]
    X[77_000:77_004] += 5000
    assert np.bincount(KMeans(4).fit(X).labels_).min() == 4


def test_empty_clusters_are_mended():
    X = blobs()[0]
    start = np.vstack([X[:2], np.full((3, 4), 1e6)])
    model = KMeans(5, init=start, tol=0).fit(X)
    assert np.bincount(model.labels_, minlength=5).all()
    np.testing.assert_allclose(model.cluster_centers_, lloyd(X, model.cluster_centers_, np.ones(600), 1))


def test_categories_are_their_one_hot_columns():
    X, truth = blobs(columns=2)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(kind=np.array(list("xyz"))[truth % 3])
    ours, plain = KMeans(4).fit(frame), KMeans(4).fit(pd.get_dummies(frame).to_numpy(float))
    np.testing.assert_allclose(ours.cluster_centers_, plain.cluster_centers_, atol=1e-12)


def test_parts_that_are_made_anew_for_each_pass_give_the_same_centres():
    X = blobs(3000, spread=1)[0]
    parts = MemorySource([X[:0], X[:1000], X[1000:]]).map(lambda part: Block(len(part), part))
    model, labels = kmeans.fit(parts, kmeans.Settings(5, X[:5]), labels=True)
    whole = KMeans(5, init=X[:5]).fit(X)
    np.testing.assert_allclose(model.centres, whole.cluster_centers_, atol=1e-12)
    np.testing.assert_array_equal(labels, whole.labels_)


@pytest.mark.filterwarnings("error")
def test_batches_and_streams_come_near_the_full_fit():
    X, truth = blobs(40_000, spread=8)
    best = KMeans(5).fit(X).inertia_
    assert KMeans(5, batch_size=256).fit(X[np.argsort(truth)]).inertia_ < 1.002 * best
    streamed = KMeans(5)
    for part in np.array_split(X, 50):
        streamed.partial_fit(part)
    assert -streamed.score(X) < 1.0001 * best


def test_centres_that_the_user_sorts_are_used():
    X = blobs()[0]
    model = KMeans(5).fit(X)
    model.cluster_centers_ = model.cluster_centers_[::-1]
    np.testing.assert_array_equal(model.predict(X), 4 - model.labels_)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_too_few_distinct_rows_are_refused_and_just_enough_are_found(form):
    X = blobs()[0]
    model = KMeans(4).fit(X)
    before, repeats = model.cluster_centers_.copy(), X[np.arange(50_000) % 3]
    with pytest.raises(InputError, match="only 3 distinct rows"):
        model.fit(form(repeats))
    np.testing.assert_array_equal(model.cluster_centers_, before)
    repeats[-1] += 1e-3
    assert len(set(model.fit(form(repeats)).labels_)) == 4


@pytest.mark.parametrize(
    "settings", [{"n_clusters": 0}, {"n_clusters": 601}, {"init": "best"}, {"init": [[1]]}, {"batch_size": 0}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError):
        KMeans(**settings).fit(blobs()[0])
