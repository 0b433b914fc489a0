import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone

import steepest
from steepest import InputError, LinearBandit


def world(seed, rounds=5000):
    """Contexts, and each action's expected and real reward."""
    rng = np.random.default_rng(seed)
    contexts = rng.normal(size=(rounds, 6))
    expected = contexts @ rng.normal(size=(6, 4)) + rng.normal(size=4)
    return contexts, expected, expected + rng.normal(size=(rounds, 1))


def play(bandit, contexts, rewards):
    taken = []
    for context, reward in zip(contexts, rewards, strict=True):
        taken.append(bandit.choose(context))
        bandit.learn(context, taken[-1], reward[taken[-1]])
    return taken


def regret(expected, taken):
    """As a share of random play's."""
    gaps = expected.max(axis=1, keepdims=True) - expected
    return gaps[np.arange(len(gaps)), taken].mean() / gaps.mean()


@pytest.mark.parametrize("strategy", ["ucb", "thompson"])
@pytest.mark.parametrize("seed", range(3))
def test_regret_is_a_small_share_of_random_plays(strategy, seed):
    contexts, expected, rewards = world(seed)
    assert regret(expected, play(LinearBandit(range(4), strategy), contexts, rewards)) < 0.03


def test_units_and_offsets_change_no_choice():
    contexts, _, rewards = world(0, 600)
    scaled = contexts * [1e-6, 1e9, 1, 1, 50, 1] + [0, 0, 1e7, 0, -3, 0]
    with_constant = np.column_stack([scaled, np.ones(600)])
    plain = play(LinearBandit(range(4)), contexts, rewards)
    assert play(LinearBandit(range(4)), with_constant, 1e4 + 1e-3 * rewards) == plain


@pytest.mark.parametrize("forgetting", [1, 0.995])
def test_the_weights_are_those_of_discounted_least_squares(forgetting):
    contexts, _, rewards = world(1, 1000)
    bandit, roots = LinearBandit([0, 1], forgetting=forgetting), forgetting ** (np.arange(500)[::-1, None])
    for turn, context in enumerate(contexts):
        bandit.learn(context, turn % 2, rewards[turn, turn % 2])
    design = np.column_stack([np.ones(500), contexts[1::2]])
    best = np.linalg.lstsq(design * roots, rewards[1::2, 1:2] * roots)[0][:, 0]
    np.testing.assert_allclose([bandit.intercept_[1], *bandit.coef_[1]], best, atol=5e-3)
    assert bandit.expected_rewards(contexts[-1])[1] == pytest.approx(design[-1] @ best, abs=0.02)


def test_forgetting_follows_a_change():
    contexts, expected, rewards = (np.vstack(pair) for pair in zip(world(0, 2500), world(1, 1500), strict=True))
    late = [
        regret(expected[-500:], play(LinearBandit(range(4), forgetting=factor), contexts, rewards)[-500:])
        for factor in (0.995, 1)
    ]
    assert late[0] < 0.1 < late[1]


def test_rare_clicks_do_not_starve_the_best_action():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        clicks = rng.random((4000, 3)) < [0.02, 0.02, 0.1]
        taken = play(LinearBandit(range(3), random_state=seed), rng.normal(size=(4000, 2)), clicks)
        assert taken[-1000:].count(2) > 700


def test_dicts_match_by_name_and_levels_may_come_late():
    bandit, rng = LinearBandit(["tea", "ice"]), np.random.default_rng(0)
    for turn in range(600):
        sky = "sun" if turn > 200 and turn % 2 else "rain"
        context = {"hour": rng.random(), "sky": sky} if turn % 3 else {"sky": sky, "hour": rng.random()}
        action = bandit.choose(context)
        bandit.learn(context, action, ((action == "ice") == (sky == "sun")) + rng.normal(0, 0.1))
    assert [bandit.choose({"hour": 0.5, "sky": sky}) for sky in ("sun", "rain")] == ["ice", "tea"]
    with pytest.raises(InputError, match="lacks the number 'hour'"):
        bandit.choose({"sky": "sun"})


def test_a_saved_bandit_goes_on_exactly_and_bad_input_changes_nothing(tmp_path):
    contexts, _, rewards = world(2, 400)
    bandit = LinearBandit([0, 1, 2, 3], "thompson", forgetting=0.99, random_state=5)
    play(bandit, contexts[:100], rewards[:100])
    bandit.save(tmp_path / "bandit.json")
    copies = steepest.load(tmp_path / "bandit.json"), pickle.loads(pickle.dumps(bandit))
    for context, action, reward, message in [
        (contexts[0], 4, 1.0, "Unknown action 4"),
        (contexts[0], [0], 1.0, "Unknown action"),
        (contexts[0], 0, np.nan, "finite"),
        (contexts[0], 0, "1", "finite"),
        (contexts[0, :5], 0, 1.0, "has 5 features"),
        (contexts[:2], 0, 1.0, "one row"),
        ([0, 0, np.inf, 0, 0, 0], 0, 1.0, "Feature 2"),
    ]:
        with pytest.raises(InputError, match=message):
            bandit.learn(context, action, reward)
    taken = play(bandit, contexts[100:], rewards[100:])
    for copy in copies:
        assert play(copy, contexts[100:], rewards[100:]) == taken
        np.testing.assert_array_equal(copy.coef_, bandit.coef_)
    with pytest.raises(InputError, match="cannot change"):
        bandit.set_params(actions=[3, 2, 1, 0]).choose(contexts[0])
    assert not hasattr(clone(bandit), "n_features_in_")


@pytest.mark.parametrize("settings", [{"actions": []}, {"actions": "ab"}, {"actions": [1, 1]}, {"forgetting": 0}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError):
        LinearBandit(**{"actions": [0, 1], **settings}).choose([1.0])


def test_threads_may_share_a_bandit():
    contexts = np.random.default_rng(0).normal(size=(1500, 60))
    bandit = LinearBandit(["up", "down"], exploration=0)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda x: bandit.learn(x, "up", x[0]).learn(x, "down", -x[0]), contexts))
        clear = contexts[np.abs(contexts[:, 0]) > 0.2]
        assert list(threads.map(bandit.choose, clear)) == np.where(clear[:, 0] > 0, "up", "down").tolist()
