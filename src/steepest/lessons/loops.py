"""The loops that the lessons call, in that order, so that on a first run spare cores can compile them ahead."""

from steepest import native

_OF = ":steepest.objective.losses:{}Loss.formula".format
LOOPS = f"""
dense.extremes rescale.runs dense.moments dense.predict losses.pointwise{_OF("Squared")} dense.gradient vectors.penalise
descent.epoch descent.epochs dense.write_rows single.epoch{_OF("Squared")} precise.unshift precise.shift precise.gram
precise.sweep_out histograms.add_up sweep.make_terms losses.pointwise{_OF("Logistic")} interior.solve
losses.pointwise{_OF("Quantile")} losses.pointwise{_OF("Huber")} dense.to_residuals descent.shuffle
precise.make_polynomial losses.pointwise{_OF("Perceptron")} single.epoch{_OF("Perceptron")}
losses.pointwise{_OF("Hinge")} centres.distances centres.nearest centres.reassign centres.write_nearest bandit.choose
bandit.learn bandit.refactor sweep.load_rows direct.predict direct.gradient vectors.recur dense.mix_squares
"""


def expect() -> None:
    native.expect(LOOPS)
