"""Learning as rows arrive: from labels that drift, and from rewards."""

from typing import Any

import numpy as np

from steepest.lessons import marks, views
from steepest.lessons.board import Board, Control, Plot, Remark, Scene, counting
from steepest.lessons.marks import axis, span
from steepest.lessons.material import NO_ROWS, Material
from steepest.lessons.views import LOSS
from steepest.report.runs import LossSurface

_ROWS, _ROUNDS, _AT_ONCE, _IN_VIEW = 600, 300, 20, 40
_DRIFTS = {
    "sudden": f"1.0 * (np.arange({_ROWS}) >= {_ROWS // 2})",
    "gradual": f"np.linspace(0, 1, {_ROWS})",
    "none": f"np.zeros({_ROWS})",
}


def drift(material: Material) -> Board:
    rows = material.line.scaled("z-scores")
    slope = LossSurface(rows.X, rows.y, rows.features).best[0]
    tilt = float(f"{np.copysign(2 * rows.y.std(), -slope):.2g}")
    streams = {
        name: rows.then(f"""
            arrivals = np.random.default_rng(0).integers(len(y), size={_ROWS})  # the rows, replayed
            drift = {course}
            X, y = X[arrivals], y[arrivals] + drift * {tilt} * X[arrivals, 0]  # the line tilts
        """)
        for name, course in _DRIFTS.items()
    }
    seen, names = np.arange(_AT_ONCE, _ROWS + 1, _AT_ONCE), ["online steps", "one fit to all so far"]

    def scene(drift: str, rate: float) -> Scene:
        stream = streams[drift]
        script = stream.run(f"""
            online = steepest.SGDRegressor(learning_rate={rate}, penalty=None, shuffle=False)
            remembering = steepest.LinearRegression()  # which forgets nothing
            lines = []
            for rows in np.split(np.arange(len(y)), {len(seen)}):
                models = [model.partial_fit(X[rows], y[rows]) for model in (online, remembering)]
                lines.append([np.append(model.coef_, model.intercept_) for model in models])
            print(online.coef_, remembering.coef_)
        """)
        truth, figures = slope + tilt * NO_ROWS.run(f"drift = {_DRIFTS[drift]}")["drift"][seen - 1], {}
        drawn = [marks.dots(stream.x, stream.y, f"the latest {_IN_VIEW} rows").growing(seen, _IN_VIEW)]
        slopes, curves, every = [marks.guide(seen, truth, "the truth")], [], []
        for group, (name, weights) in enumerate(zip(names, np.swapaxes(script["lines"], 0, 1), strict=True)):
            # Each handful of rows tests the line from before it.
            before = np.repeat(np.vstack([[0, 0], weights[:-1]]), _AT_ONCE, axis=0)
            losses = ((before[:, 0] * stream.x + before[:, 1] - stream.y) ** 2).reshape(-1, _AT_ONCE).mean(axis=1)
            every.append(losses := np.maximum(losses, 1e-6 * rows.y.var()))
            drawn.append(views.fitted(stream, weights, name, group))
            slopes.append(marks.series(seen, weights[:, 0], name, group).growing())
            curves.append(marks.series(seen, losses, name, group).growing())
            figures[f"weight, {name}"] = weights[:, 0]
        clock, ends = (
            axis("rows so far", [0, _ROWS]),
            [np.min(every) / 1.5, min(np.max(every), 100 * np.mean(stream.y**2)) * 1.5],
        )
        plots = [
            views.on_rows("The stream and two lines", stream, drawn),
            Plot("The weight", clock, axis("weight", span([slope, slope + tilt, 0], margin=0.25)), slopes),
            Plot("The loss on rows not yet learned", clock, axis(LOSS, ends, True), curves),
        ]
        return Scene(
            script,
            plots,
            {"the true weight": truth, **figures},
            [Remark.on(script["online"], rows)],
            counting("row", seen),
        )

    rates = Control("Learning rate", (0.002, 0.01, 0.03, 0.1, 0.25), 0.03)
    return Board({"drift": Control("Drift", list(_DRIFTS), "sudden"), "rate": rates}, scene)


def bandit(material: Material) -> Board:
    strategies, played = {"upper bound": "ucb", "Thompson": "thompson"}, np.arange(5, _ROUNDS + 1, 5)
    ends, rounds = np.array([0.0, 35.0]), np.arange(_ROUNDS) + 1

    def scene(strategy: str, exploration: float) -> Scene:
        script = NO_ROWS.run(f"""
            def usual_sales(degrees):  # which the bandit is never told
                return {{"tea": 260 - 6 * degrees, "juice": 130 + 3 * degrees, "ice cream": 9 * degrees - 15}}

            random, log, beliefs = np.random.default_rng(1), [], []
            bandit = steepest.LinearBandit(["tea", "juice", "ice cream"], "{strategies[strategy]}", {exploration})
            for degrees in random.uniform(0, 35, {_ROUNDS}):
                action, usual = bandit.choose([degrees]), usual_sales(degrees)
                reward = usual[action] + random.normal(0, 30)
                bandit.learn([degrees], action, reward)
                log.append((degrees, action, reward, max(usual.values()) - usual[action]))
                beliefs.append(np.c_[bandit.coef_, bandit.intercept_])
            print("regret:", sum(lost for *_, lost in log))
        """)
        degrees, actions, rewards, lost = map(np.array, zip(*script["log"], strict=True))
        beliefs, usual = np.array(script["beliefs"])[played - 1], script["usual_sales"](degrees)
        paid, chosen = [], []
        for group, name in enumerate(usual):
            own = actions == name
            counts = np.cumsum(own)[played - 1]
            heights = np.outer(beliefs[:, group, 0], ends) + beliefs[:, group, 1:]
            paid.append(marks.dots(degrees[own], rewards[own], name, group, 5, opacity=0.6).growing(counts))
            paid.append(marks.series(ends, ends, "", group, width=2.5).at(y=heights))
            chosen.append(marks.dots(rounds[own], degrees[own], name, group, 6).growing(counts))
        every, regret = np.array([*usual.values()]), np.cumsum(lost)
        blind, clock = np.cumsum(every.max(axis=0) - every.mean(axis=0)), axis("round", [0, _ROUNDS])
        curves = [
            marks.guide(rounds, blind, "choosing at random"),
            marks.series(rounds, regret, "the bandit", 0).growing(played),
        ]
        plots = [
            Plot("Rewards, and what it expects", axis("degrees", ends), axis("sales", [-50, 380]), paid),
            Plot("Its choices", clock, axis("degrees", span(ends, margin=0.03)), chosen),
            Plot("Regret", clock, axis("sales lost so far", [0, max(blind[-1] / 4, 1.05 * regret[-1])]), curves),
        ]
        figures: dict[str, Any] = {"regret": regret[played - 1], "regret of choosing at random": blind[played - 1]}
        figures["best action chosen"] = [f"{share:.0%}" for share in np.cumsum(lost == 0)[played - 1] / played]
        return Scene(script, plots, figures, frames=counting("round", played))

    controls = {
        "strategy": Control("Strategy", list(strategies), "upper bound"),
        "exploration": Control("Exploration", (0, 0.3, 1, 3, 10), 1),
    }
    return Board(controls, scene)
