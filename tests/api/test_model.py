import json
import pickle
import warnings

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import steepest
from steepest.api.session import TableWarning
from steepest.data import spill
from steepest.errors import InputError, TrainingWarning
from steepest.tables import sniff


def table(rows=400, seed=0):
    random = np.random.default_rng(seed)
    x, z, shop = random.normal(size=rows), random.normal(size=rows), random.choice(list("abc"), rows)
    signal = x + z * z / 2 + (shop == "a")
    y, kind = (np.exp((signal + random.normal(size=rows)) / 2), np.digitize(signal + random.normal(size=rows), [0, 2]))
    return pl.DataFrame({"x": x, "z": z, "shop": shop, "y": y, "kind": 10 * kind})


def number_model(frame, **options):
    return steepest.fit(frame, label="y", ignore="kind", **options)


def class_model(frame, **options):
    return steepest.fit(frame, label="kind", ignore="y", task="classification", **options)


pytestmark = pytest.mark.filterwarnings("ignore::steepest.api.session.TableWarning")


@pytest.mark.parametrize("fit", [number_model, class_model])
def test_predictions_are_identical_after_saving_or_pickling(fit, tmp_path):
    model, new = fit(table(), out=tmp_path / "m.json"), table(seed=1)
    more = "predict_proba" if fit is class_model else "predict_interval"
    for copy in (steepest.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.predict(new), model.predict(new))
        assert np.array_equal(getattr(copy, more)(new), getattr(model, more)(new))
        assert copy.to_dict() == model.to_dict() and copy.test(new) == model.test(new)


def test_paths_and_frames_give_the_same_model(tmp_path):
    frame = table()
    frame[:150].write_parquet(tmp_path / "part-1.parquet")
    frame[150:].write_parquet(tmp_path / "part-2.parquet")
    frame.write_csv(tmp_path / "whole.csv")
    expected = number_model(frame, improve=False).coefficients
    for source in (frame.to_pandas(), frame.to_arrow(), tmp_path / "whole.csv", str(tmp_path / "part-*")):
        assert number_model(source, no_improve=True).coefficients == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("fit", [number_model, class_model])
def test_spilled_pieces_give_the_scores_of_memory(fit, tmp_path, monkeypatch):
    table(3000).write_csv(path := tmp_path / "t.csv")
    whole = fit(path, improve=False)
    monkeypatch.setattr(spill, "BUDGET", 0)
    monkeypatch.setattr(sniff, "PIECE_BYTES", 9000)
    pieces = fit(path, improve=False)
    assert pieces.scores == pytest.approx(whole.scores, rel=1e-6)
    assert pieces.predict(path) == pytest.approx(whole.predict(path), rel=1e-9)


def test_scores_are_those_of_the_predictions():
    new, model = table(seed=1), number_model(table())
    assert model.test(new)["r2"] == pytest.approx(metrics.r2_score(new["y"], model.predict(new)))
    model = class_model(table())
    assert model.classes.tolist() == [0, 10, 20]
    result = model.test(new)
    assert result["accuracy"] == pytest.approx((model.predict(new) == new["kind"].to_numpy()).mean())
    assert result["auc"] == pytest.approx(
        metrics.roc_auc_score(new["kind"], model.predict_proba(new), multi_class="ovr")
    )
    assert result.intervals["auc"][0] < result["auc"] and result.baseline["auc"] == 0.5
    assert json.loads(json.dumps(result)) == result


def test_a_perceptrons_probabilities_agree_with_its_classes():
    frame = table()
    with pytest.warns(TrainingWarning):
        model = class_model(frame, model="perceptron")
    assert np.array_equal(model.classes[model.predict_proba(frame).argmax(axis=1)], model.predict(frame))
    assert model.test(frame)["log_loss"] < np.log(3)


def test_a_failed_update_leaves_the_model_as_it_was():
    model = number_model(table(), improve=False)
    before = model.to_dict()
    with pytest.raises(InputError, match="'z'"):
        model.update(table(seed=1).drop("z"))
    assert model.to_dict() == before
    assert model.update(table(seed=1)) is model and model.coefficients != before["coefficients"]


def test_a_model_never_overwrites_its_table(tmp_path):
    table().write_csv(path := tmp_path / "t.csv")
    model = number_model(path, improve=False)
    for write in (model.save, model.report, lambda out: model.write_predictions(table(), out)):
        with pytest.raises(InputError, match="overwrite"):
            write(path)


def test_mistakes_are_named():
    with pytest.raises(InputError, match="Did you mean 'test_size'"):
        number_model(table(), testsize=0.1)
    with pytest.raises(InputError, match="^epochs must"):
        number_model(table(), epochs="many")
    with pytest.raises(InputError, match="no probabilities"):
        number_model(table(), improve=False).predict_proba(table())


def test_a_column_that_gives_the_label_away_is_a_warning():
    with warnings.catch_warnings(), pytest.raises(TableWarning, match="'copy'"):
        warnings.simplefilter("error")
        number_model(table().with_columns(copy=pl.col("y") * 2))


def test_displays_keep_names_as_text():
    model = number_model(table().rename({"x": "<script>x</script>"}), improve=False)
    assert "&lt;script&gt;x" in model._repr_html_() and "<script>" not in model._repr_html_()
    assert f"R² {model.scores['r2']:.3f}" in repr(model) and "80 held-out rows" in repr(model)
