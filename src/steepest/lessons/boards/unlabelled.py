"""Few labels or none: k-means, principal components and self-training."""

import numpy as np

from steepest.lessons import marks, views
from steepest.lessons.board import Board, Control, Plot, Scene
from steepest.lessons.marks import axis, span, xy
from steepest.lessons.material import Material
from steepest.lessons.views import Plane
from steepest.report.colours import INK, ORANGE

_MOST_MOVES, _ROUNDS = 30, 8


def k_means(material: Material) -> Board:
    rows = material.cloud.scaled("z-scores")
    plane, distinct = Plane(rows), len(np.unique(rows.X, axis=0))

    def scene(clusters: int, start: str) -> Scene:
        script = rows.run(f"""
            centres = [np.random.default_rng({start}).choice(np.unique(X, axis=0), {clusters}, replace=False)]
            for move in range({_MOST_MOVES}):
                model = steepest.KMeans({clusters}, init=centres[-1], max_iter=1).fit(X)
                if np.allclose(model.cluster_centers_, centres[-1]):
                    break
                centres.append(model.cluster_centers_)
            print(move, model.inertia_)
        """)
        centres, model = np.array(script["centres"]), script["model"]
        distances = []
        for own in centres:
            model.cluster_centers_ = own
            distances.append(model.transform(rows.X))
        nearest, inertia = np.argmin(distances, axis=2), (np.min(distances, axis=2) ** 2).sum(axis=1)
        drawn = [
            marks.dots(*xy(rows.X), group=group, opacity=0.55).where(nearest == group) for group in range(clusters)
        ]
        for group, (x, y) in enumerate(centres.transpose(1, 2, 0)):
            head = marks.dots(x[:1], y[:1], "", group, 16, opacity=1, line={"color": INK, "width": 2})
            drawn += [marks.line(x, y, width=1.5).growing(), head.at(np.c_[x], np.c_[y])]
        moves = np.arange(len(centres))
        fall = Plot(
            "The inertia",
            axis("moves", span(moves, 5)),
            axis("sum of squared distances", span(inertia, 0)),
            views.track(moves, inertia),
        )
        frames = ["the start", *(f"move {move}" for move in moves[1:])]
        return Scene(
            script,
            [plane.plot("Each row takes its nearest centre's mark", drawn, to_scale=True), fall],
            {"inertia": inertia},
            frames=frames,
        )

    counts = range(2, min(5, distinct) + 1)
    controls = {
        "clusters": Control("Clusters", counts, min(3, distinct)),
        "start": Control("Random start", ["1", "2", "3", "4"], "1"),
    }
    return Board(controls, scene, opens_at_end=False)


def components(material: Material) -> Board:
    rows, angles = material.cloud.scaled("z-scores"), range(0, 181, 15)
    reach = 1.1 * np.hypot(*rows.X.T).max()
    fine = np.radians(np.arange(0, 181, 3))
    kept = np.var(rows.X @ [np.cos(fine), np.sin(fine)], axis=0) / rows.X.var(axis=0).sum()

    def scene(angle: int) -> Scene:
        script = rows.run(f"""
            direction = np.array([np.cos(np.radians({angle})), np.sin(np.radians({angle}))])
            kept = np.var(X @ direction) / X.var(axis=0).sum()
            pca = steepest.PCA(1).fit(X)
            print(kept, pca.explained_variance_ratio_, pca.components_)
        """)
        direction, first, most = (
            script["direction"],
            script["pca"].components_[0],
            script["pca"].explained_variance_ratio_[0],
        )
        shadows = np.outer(rows.X @ direction, direction)
        strokes = np.stack([rows.X, shadows, np.nan * shadows], axis=1).reshape(-1, 2)
        drawn = [
            marks.line(*xy(strokes), "what is lost", ORANGE, 0.7),
            marks.dots(*xy(rows.X), group=0, size=6),
            marks.guide(*xy(np.outer([-reach, reach], first)), "first component"),
            marks.line(*xy(np.outer([-reach, reach], direction)), "your direction"),
        ]
        x, y = (axis(name, [-reach, reach]) for name in rows.features)
        best = marks.point(np.degrees(np.arctan2(*first[::-1])) % 180, 100 * most, "first component", "star")
        curve = [
            marks.series(np.degrees(fine), 100 * kept),
            best,
            marks.rings([angle], [100 * script["kept"]], "your direction"),
        ]
        plots = [
            Plot("Two columns, flattened onto one direction", x, y | views.TO_SCALE, drawn),
            Plot(
                "The variance that each direction keeps",
                axis("angle, in degrees", [-5, 185], dtick=45),
                axis("% kept", [-4, 106]),
                curve,
            ),
        ]
        return Scene(
            script, plots, {"your direction keeps": f"{script['kept']:.1%}", "the first component keeps": f"{most:.1%}"}
        )

    return Board({"angle": Control("Direction, in degrees", angles, 0)}, scene)


def self_training(material: Material) -> Board:
    def scene(classes: str, labels: int) -> Scene:
        rows = material.classes[classes].scaled("z-scores")
        script = rows.run(f"""
            known = np.concatenate([np.flatnonzero(y == code)[:{labels}] for code in (0, 1)])
            guesses, rounds = np.full(len(y), -1), []  # -1 is no label
            for share in np.linspace(0.1, 0.8, {_ROUNDS}).tolist() + [0]:
                guesses[known] = y[known]
                model = steepest.LogisticRegression().fit(X[guesses >= 0], guesses[guesses >= 0])
                rounds.append((guesses, model))
                chance = model.predict_proba(X)[:, 1]
                low, high = np.quantile(chance, [share / 2, 1 - share / 2])  # trust the surest of each side
                guesses = np.where(chance <= min(low, 0.5), 0, np.where(chance >= max(high, 0.5), 1, -1))
            print(rounds[0][1].score(X, y), model.score(X, y))
        """)
        plane, known, models = Plane(rows), script["known"], [model for _, model in script["rounds"]]
        guesses = np.array([own for own, _ in script["rounds"]])
        scores, steps = 100 * np.array([own.score(rows.X, rows.y) for own in models]), np.arange(len(models))
        drawn = [marks.dots(*xy(plane.points), "no label", size=5, opacity=0.5).where(guesses < 0)]
        drawn += [
            marks.dots(*xy(plane.points), name, code).where(guesses == code) for code, name in enumerate(rows.classes)
        ]
        drawn.append(marks.rings(*xy(plane.points[known]), "true labels"))
        drawn.append(plane.boundary([np.append(own.coef_, own.intercept_) for own in models]))
        curve = Plot(
            "Accuracy, by every row's true label",
            axis("round", span(steps)),
            axis("% right", [min(45, scores.min() - 3), 103]),
            views.track(steps, scores),
        )
        figures = {
            "guessed labels": (guesses >= 0).sum(axis=1) - len(known),
            "accuracy": [f"{own:.0f}%" for own in scores],
        }
        frames = ["true labels alone", *(f"round {step}" for step in steps[1:])]
        return Scene(script, [plane.plot("Labels, guesses and the boundary", drawn), curve], figures, frames=frames)

    controls = {
        "classes": Control("Classes", list(material.classes), next(iter(material.classes))),
        "labels": Control("True labels of each class", (1, 2, 3, 5, 10), 1),
    }
    return Board(controls, scene, opens_at_end=False)
