"""Choose-and-learn rounds in a linear world. The error is the regret, as a share of random play's."""

from functools import partial
from importlib.util import find_spec

import numpy as np

import steepest
from benchmarks.harness import OURS, Case, Race


def ours(contexts, rewards, strategy):
    bandit = steepest.LinearBandit(list(range(rewards.shape[1])), strategy, random_state=0)
    for context, reward in zip(contexts, rewards, strict=True):
        action = bandit.choose(context)
        bandit.learn(context, action, reward[action])
        yield action


def river(contexts, rewards):
    from river.bandit import LinUCBDisjoint

    bandit, actions = LinUCBDisjoint(seed=0), list(range(rewards.shape[1]))
    for values, reward in zip(contexts.tolist(), rewards, strict=True):
        context = dict(enumerate(values))
        action = bandit.pull(actions, context=context)
        bandit.update(action, context, reward[action])
        yield action


def mabwiser(contexts, rewards):
    from mabwiser.mab import MAB, LearningPolicy

    bandit = MAB(list(range(rewards.shape[1])), LearningPolicy.LinUCB())
    for turn, (context, reward) in enumerate(zip(contexts[:, None], rewards, strict=True)):
        action = bandit.predict(context) if turn else 0
        bandit.partial_fit([action], [reward[action]], context)
        yield action


def race(actions, features, rounds, strategy):
    rng = np.random.default_rng(0)
    contexts = rng.normal(size=(rounds, features))
    expected = contexts @ rng.normal(size=(features, actions))
    rewards, gaps = expected + rng.normal(size=(rounds, 1)), expected.max(axis=1, keepdims=True) - expected
    players = {OURS: partial(ours, strategy=strategy)}
    players |= {peer.__name__: peer for peer in (river, mabwiser) if find_spec(peer.__name__)}
    return Race(
        {who: lambda play=play: list(play(contexts, rewards)) for who, play in players.items()},
        lambda taken: gaps[np.arange(rounds), taken].mean() / gaps.mean(),
    )


def cases():
    for strategy in ("ucb", "thompson"):
        yield Case(f"5,000 rounds, 4 actions, 6 features, {strategy}", 3, partial(race, 4, 6, 5000, strategy))
    yield Case("2,000 rounds, 10 actions, 50 features", 1, partial(race, 10, 50, 2000, "ucb"))
