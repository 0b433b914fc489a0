"""Every control of every lesson, moved by keyboard in a browser of a phone's width, against fits made here."""

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.linear_model import HuberRegressor, QuantileRegressor, Ridge

import steepest
from steepest import examples
from steepest.lessons.catalogue import chapters

pytestmark = pytest.mark.filterwarnings("ignore")
PHONE = 375
X, Y = examples.flats()
AREA = X[:, 0]
SCALINGS = {
    "none": lambda x: x,
    "min-max": lambda x: (x - x.min(axis=0)) / np.ptp(x, axis=0),
    "z-scores": lambda x: (x - x.mean(axis=0)) / x.std(axis=0),
}
SPECIES = {"separate": ("setosa", "versicolor"), "overlap": ("versicolor", "virginica")}
CLOUD = SCALINGS["z-scores"](examples.flowers(("setosa", "versicolor", "virginica"))[0])
READ = """async board => {
    while (board.querySelector("form").ariaBusy === "true") await new Promise(requestAnimationFrame);
    const all = selector => [...board.querySelectorAll(selector)], text = own => own.textContent;
    return {
        settings: Object.fromEntries(all(".slider input, :checked").map(own =>
            [own.name, own.type === "range" ? +own.previousElementSibling.value : text(own.parentNode)])),
        figures: Object.fromEntries(all(".tiles div").map(own => [...own.children].map(text))),
        remarks: all(".remarks p").map(text),
        clock: board.querySelector(".transport output").value,
        plots: all(".plot").map(plot => Object.fromEntries(plot.data.map(({name, x, y}) => [name, [x, y]]))),
    };
}"""


@pytest.fixture
def opened(browser):
    """Opens a page, and in the end checks what must hold of any."""
    context, complaints, requests, pages = browser.new_context(viewport={"width": PHONE, "height": 800}), [], [], []
    context.on("console", lambda message: complaints.append(message.text))
    context.on("weberror", lambda error: complaints.append(str(error.error)))
    context.on("request", lambda request: requests.append(request.url))

    def opened(path):
        pages.append((page := context.new_page(), path))
        page.goto(path.as_uri())
        return page

    yield opened
    assert complaints == []
    local = {own.as_uri() for _, path in pages for own in path.parent.iterdir()}
    assert [url for url in requests if url not in local and not url.startswith("data:")] == []
    assert all(page.evaluate("document.documentElement.scrollWidth") <= PHONE for page, _ in pages)
    context.close()


def each_setting(page, board):
    """Takes each control through all its values by keyboard, and leaves it at the last or where it was."""
    for control in board.locator(".control").all():
        first = control.locator("input[type=range], :checked")
        is_slider = first.get_attribute("type") == "range"
        count = int(first.get_attribute("max")) + 1 if is_slider else control.locator("input").count()
        start, seen = int(first.input_value()), set()
        first.focus()
        for key in (["Home"] if is_slider else ["ArrowRight"]) + ["ArrowRight"] * (count - 1):
            page.keyboard.press(key)
            seen.add(str((shown := board.evaluate(READ))["settings"]))
            yield shown
        assert len(seen) == count
        for _ in range((count - 1 - start) * is_slider):
            page.keyboard.press("ArrowLeft")


def assert_figures(shown, wanted):
    for name, value in wanted.items():
        figure = float(shown["figures"][name].replace(",", "").rstrip("%"))
        slack = 0.51 if "%" in shown["figures"][name] else 1e-9
        assert figure == pytest.approx(value, rel=6e-4, abs=slack), (name, shown["settings"])


def textbook(x, y, rate, epochs, batch=None, weights=None, decay=0):
    """The weights after each epoch on the rows in their order, the intercept last."""
    ones, steps = np.c_[x, np.ones(len(y))], 0
    path = [weights := np.zeros(ones.shape[1]) if weights is None else weights]
    for _ in range(epochs):
        for rows in np.split(np.arange(len(y)), range(batch or len(y), len(y), batch or len(y))):
            gradient = 2 * (ones[rows] @ weights - y[rows]) @ ones[rows] / len(rows)
            weights, steps = weights - rate / (1 + decay * steps) * gradient, steps + 1
        path.append(weights)
    return np.array(path)


def losses_of(path, x, y):
    return ((path @ np.c_[x, np.ones(len(y))].T - y) ** 2).mean(axis=1)


def descent(shown, rate, scaling, batch="all rows"):
    x, size = SCALINGS[scaling](X), {"all rows": None, "8 rows": 8, "1 row": 1}[batch]
    model = steepest.LinearRegression(solver=steepest.GradientDescent(rate, size, 30, tol=None)).fit(x, Y)
    path, epoch = model.history_.weights if size else textbook(x, Y, rate, 30), int(shown["clock"].split()[1])
    (weight, intercept), losses = path[epoch], losses_of(path, x, Y)[: epoch + 1]
    assert shown["remarks"][0].startswith(model.diagnosis_.replace("'x0'", "'area'"))
    if model.status_ != "diverged":
        rows, surface, curve = shown["plots"][:3]
        ends, strokes = np.array(rows["the model"]), np.array(rows["errors"], float).reshape(2, -1, 3)
        np.testing.assert_allclose(ends[1], weight * ends[0] + intercept, atol=0.05)
        np.testing.assert_allclose(strokes[1, :, :2].T, [Y, weight * x[:, 0] + intercept], atol=0.05)
        np.testing.assert_allclose(surface["path"][::-1], path[: epoch + 1].T, rtol=1e-5, atol=1e-9)
        np.testing.assert_allclose(curve[""], [[epoch], [losses[-1]]], rtol=1e-5)
    return {"weight": weight, "intercept": intercept, "loss": losses[-1]}


def learning_rate(shown, rate, scaling):
    x = SCALINGS[scaling](X)
    near = losses_of(textbook(x, Y, rate, 500), x, Y) <= 1.001 * np.polyfit(AREA, Y, 1, full=True)[1][0] / 60
    assert shown["figures"]["epochs to converge"] == (str(near.argmax()) if near.any() else "not in 500")
    return descent(shown, rate, scaling)


def valley(shown, scaling, rate):
    assert ("without bound" in shown["remarks"][0]) == (rate == "too high")
    return descent(shown, float(shown["figures"]["rate"]), scaling)


def five_steps(shown, task):
    (grid, heights), x = shown["plots"][0]["the model"], np.delete(AREA[:45], 4)
    if task == "regression":
        np.testing.assert_allclose(heights, np.polyval(np.polyfit(x, np.delete(Y[:45], 4), 1), grid), rtol=0.02)
    else:
        assert heights[0] < 0.05 < 0.95 < heights[-1] and (np.diff(heights) >= 0).all()
    assert shown["plots"][0]["the gap, filled"][0] == [pytest.approx(x.mean())]
    return {}


def experience(shown, count):
    line = np.polyfit(AREA[: int(count)], Y[: int(count)], 1)
    return {"error on the test rows": np.sqrt(np.mean((np.polyval(line, AREA[45:]) - Y[45:]) ** 2))}


def by_hand(shown, weight, bias):
    squares = (weight * AREA[:12] + bias - Y[:12]) ** 2
    np.testing.assert_allclose(shown["plots"][1][""][1], squares[AREA[:12].argsort()], rtol=1e-5)
    return {"loss": squares.mean(), "the least there is": np.polyfit(AREA[:12], Y[:12], 1, full=True)[1][0] / 12}


def other_losses(shown, size):
    x, y = X[:20], Y[:20] + size * Y[:20].std() * (np.arange(20) == AREA[:20].argmin())
    peers = {"squared": Ridge(alpha=0), "absolute": QuantileRegressor(alpha=0), "Huber": HuberRegressor(alpha=0)}
    return {f"weight, {name}": peer.fit(x, y).coef_[0] for name, peer in peers.items()}


def parabola(shown, start, rate):
    z, y, step = SCALINGS["z-scores"](AREA), Y - Y.mean(), int(shown["clock"].split()[1])
    best = z @ y / 60
    first = float(f"{best + {'left': -1.5, 'near': 0.45, 'right': 1.5}[start] * y.std():.3g}")
    weight = best + (first - best) * (1 - 2 * rate) ** (step - 1)
    gradient = 2 * np.mean((weight * z - y) * z)
    loss = np.mean((weight * z - y) ** 2)
    return {"weight": weight, "gradient": gradient, "new weight": weight - rate * gradient, "loss": loss}


def three_paths(shown, rate, order, decay):
    x, y, wanted = SCALINGS["z-scores"](X[:40]), Y[:40], {}
    for name, size in (("batch", None), ("mini-batch", 8), ("stochastic", 1)):
        solver = steepest.GradientDescent(rate, size, 6, tol=None, decay=0.05 * (decay == "on"))
        path = steepest.LinearRegression(solver=solver).fit(x, y).history_.weights
        if order != "shuffled":
            path = textbook(x[y.argsort()], np.sort(y), rate, 6, size, decay=solver.decay)
        drawn = np.array(shown["plots"][1][name])[::-1].T
        np.testing.assert_allclose(drawn[:: 40 // (size or 40)], path, rtol=1e-5)
        wanted[f"loss, {name}"] = losses_of(path, x, y)[-1]
    return wanted


def outlier_and_scaling(shown, far):
    x = np.sort(AREA) + far * AREA.std() * (np.arange(60) == 59)
    return {f"{name}: the others' range": np.ptp(SCALINGS[name](x)[:-1]) for name in ("min-max", "z-scores")}


def formula(shown, count):
    return dict(zip(("weight", "intercept"), np.polyfit(AREA[: int(count)], Y[: int(count)], 1), strict=True))


def race(shown, features, share):
    for name in ("the normal equation", "descent"):
        took = dict(zip(*shown["plots"][0][name], strict=True))[features]
        assert float(shown["figures"][name][:-3].replace(",", "")) == pytest.approx(took, rel=0.01) and took > 0
    return {}


def polynomials(shown, degree, penalty):
    x, y = examples.wave()
    x, (test, train) = x[:, 0] / 3, np.split(np.random.default_rng(0).permutation(30), [9])
    powers = x[:, None] ** np.arange(1, degree + 1)
    plain = np.polynomial.Chebyshev.fit(x[train], y[train], int(degree))(x)
    errors = (plain if penalty == "none" else Ridge(alpha=1e-4).fit(powers[train], y[train]).predict(powers)) - y
    return {"training error": np.sqrt(np.mean(errors[train] ** 2)), "test error": np.sqrt(np.mean(errors[test] ** 2))}


def flowers(classes, scaling):
    x, species = examples.flowers(SPECIES[classes])
    return SCALINGS[scaling](x), 1 * (species == SPECIES[classes][1])


def rules(shown, rule, classes, scaling, rate):
    (x, y), threshold = flowers(classes, scaling), 0.5 * (rule != "perceptron")
    model = steepest.Adaline(rate, 20, None if rule == "Adaline" else 1) if threshold else steepest.Perceptron(rate, 20)
    weights = textbook(x, y, rate, 20)[-1] if rule == "Adaline" else model.fit(x, y).history_.weights[-1]
    if threshold and shown["clock"] != "epoch 20":
        assert model.fit(x, y).status_ == "diverged"
        return {}
    wrong = (x @ weights[:2] + weights[2] >= threshold) != y
    np.testing.assert_allclose(weights[:2] @ shown["plots"][0]["boundary"] + weights[2], threshold, atol=1e-4)
    np.testing.assert_allclose(shown["plots"][0]["wrong"] if wrong.any() else [[], []], x[wrong].T, rtol=1e-5)
    return {"intercept": weights[2], "rows on the wrong side": wrong.sum()}


def drift(shown, drift, rate):
    arrivals = np.random.default_rng(0).integers(60, size=600)
    course = {"sudden": np.arange(600) >= 300, "gradual": np.linspace(0, 1, 600), "none": 0}[drift]
    z = SCALINGS["z-scores"](AREA)[arrivals]
    y = Y[arrivals] - course * float(f"{2 * Y.std():.2g}") * z
    return {
        "weight, online steps": textbook(z, y, rate, 1, 1)[1, 0],
        "weight, one fit to all so far": np.polyfit(z, y, 1)[0],
    }


def k_means(shown, clusters, start):
    first = np.random.default_rng(int(start)).choice(np.unique(CLOUD, axis=0), int(clusters), replace=False)
    return {"inertia": KMeans(int(clusters), init=first, tol=0).fit(CLOUD).inertia_}


def components(shown, angle):
    kept = np.var(CLOUD @ [np.cos(np.radians(angle)), np.sin(np.radians(angle))])
    return {
        "your direction keeps": 50 * kept,
        "the first component keeps": 50 * np.linalg.eigvalsh(np.corrcoef(CLOUD.T))[-1],
    }


def self_training(shown, classes, labels):
    """The last boundary is the optimum for the labels that are drawn."""
    (x, y), plot = flowers(classes, "z-scores"), shown["plots"][0]
    guessed = [np.transpose(plot[name]) for name in SPECIES[classes]]
    model = steepest.LogisticRegression().fit(np.vstack(guessed), np.repeat([0, 1], [len(own) for own in guessed]))
    np.testing.assert_allclose(model.decision_function(np.transpose(plot["boundary"])), 0, atol=1e-3)
    return {"accuracy": 100 * model.score(x, y), "guessed labels": sum(map(len, guessed)) - 2 * labels}


def bandit(shown, strategy, exploration):
    lines, random = {"tea": (-6, 260), "juice": (3, 130), "ice cream": (9, -15)}, np.random.default_rng(1)
    player, regret = steepest.LinearBandit([*lines], "thompson" if strategy == "Thompson" else "ucb", exploration), 0
    for degrees in random.uniform(0, 35, 300):
        action, usual = player.choose([degrees]), {name: np.polyval(own, degrees) for name, own in lines.items()}
        player.learn([degrees], action, usual[action] + random.normal(0, 30))
        regret += max(usual.values()) - usual[action]
    return {"regret": regret}


playground = descent


@pytest.mark.parametrize("chapter", chapters(), ids=lambda chapter: chapter.name)
def test_every_control_shows_what_a_direct_fit_gives(chapter, site, opened):
    page = opened(site / chapter.file)
    assert page.locator("math").count() >= len(chapter.sections)
    for section, board in zip(chapter.sections, page.locator(".board").all(), strict=True):
        truth = globals()[section.board.partition(".")[2]]
        if board.locator(".clock").is_visible():
            board.locator(".clock").press("End")
        for shown in each_setting(page, board):
            assert_figures(shown, truth(shown, **shown["settings"]))
    page.locator("summary").press("Enter")
    assert page.locator("details p").inner_text() == chapter.answer


def test_the_views_play_pause_and_step_together(site, opened):
    page = opened(site / "index.html")
    board, play = page.locator(".board"), page.locator(".play")

    def epoch():
        assert_figures(shown := board.evaluate(READ), descent(shown, **shown["settings"]))
        return int(shown["clock"].split()[1])

    page.clock.install()
    assert epoch() == 30
    page.locator("input[name=scaling]:checked").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    page.clock.run_for(1000)
    assert play.inner_text() == "Pause"
    page.keyboard.press("Enter")
    paused = epoch()
    page.clock.run_for(1000)
    assert 5 <= paused == epoch() < 30 and play.inner_text() == "Play"
    for button, moved in (("Step", 1), ("Step", 2), ("Back", 1)):
        page.get_by_role("button", name=button).press("Enter")
        assert epoch() == paused + moved
    page.get_by_text("1 row", exact=True).click()
    assert epoch() == paused + 1
    play.click()
    page.clock.run_for(7000)
    assert epoch() == 30 and play.inner_text() == "Play"


def test_the_links_lead_through_every_lesson(site, opened):
    page = opened(site / "index.html")
    assert page.locator(".lessons a").all_inner_texts() == [chapter.title for chapter in chapters()[1:]]
    for chapter in chapters()[1:]:
        page.locator("[rel=next]").press("Enter")
        page.wait_for_url(f"**/{chapter.file}")
        assert page.locator("h1").inner_text() == chapter.title
    assert page.locator("[rel=next]").count() == 0


@pytest.mark.parametrize("name", ["index", "kinds", "normal-equation", "perceptron"])
def test_a_users_names_stay_text_and_the_numbers_are_those_of_their_rows(name, own_site, opened):
    page, (feature, label) = (
        opened(own_site / f"{name}.html"),
        (own_site / "it's.csv").read_text().split("\n")[0].split(","),
    )
    board = page.locator(".board").first
    last = list(each_setting(page, board))[-1]
    assert board.locator(".xtitle").first.text_content().startswith(feature)
    assert board.locator(".ytitle").first.text_content() == label
    assert page.locator("img, svg a, svg tspan[style*=bold], td b, th b").count() == 0
    if name == "index":
        x, y = examples.sample(own_site / "it's.csv", label, [feature])
        assert_figures(last, {"loss": losses_of(textbook(z := SCALINGS["z-scores"](x), y, 0.1, 30), z, y)[-1]})


def test_a_notebook_shows_a_lesson_that_needs_nothing_else(tmp_path, opened):
    (tmp_path / "cell.html").write_text(steepest.lesson("Polynomials")._repr_html_(), "utf-8")
    page = opened(tmp_path / "cell.html")
    board = page.frame_locator("iframe").locator(".board")
    board.locator("[name=degree]").press("End")
    assert_figures(shown := board.evaluate(READ), polynomials(shown, 15, "none"))
    assert page.locator("iframe").bounding_box()["height"] > 1200
