"""LinearBandit."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, Self

import numpy as np

from steepest.bandit import Bandit, Experience
from steepest.errors import InputError
from steepest.estimators.base import LEARNING, Estimator, parameters, seed_of
from steepest.native import Array
from steepest.options.declaration import NOT_NEGATIVE, Limits
from steepest.tables.arrays import Columns, first_fault, numbers

FEATURE_LIMIT = 2000
_LARGEST = 1e70  # a reward's square times a context's must not overflow


@parameters
class LinearBandit(Estimator):
    """Learns which action pays best in each context, from the rewards of the actions that were taken.

    A context is a 1-D array, or a dict of numbers and text. Neither contexts nor rewards need scaling.

    Parameters
    ----------
    actions : list
        Different values.
    strategy : "ucb" or "thompson", default "ucb"
        Take the highest upper confidence bound, or the highest random draw.
    exploration : float, default 1
        Multiplies each action's uncertainty. 0 takes the best guess, once all have been tried.
    forgetting : float, default 1
        Every round multiplies the weight of earlier ones by this. For rewards that drift, 0.999 remembers about the
        last 1,000 rounds.

    Attributes
    ----------
    coef_ : ndarray of shape (actions, features)
        In the contexts' and rewards' own units.
    intercept_ : ndarray of shape (actions,)
        Each action's expected reward in a context of zeros.

    Examples
    --------
    >>> bandit = steepest.LinearBandit(["tea", "juice"])
    >>> for heat in range(30):
    ...     bandit = bandit.learn({"heat": heat}, "tea", 30 - heat).learn({"heat": heat}, "juice", heat)
    >>> bandit.choose({"heat": 2}), bandit.choose({"heat": 28})
    ('tea', 'juice')
    """

    actions: Any
    strategy: str = "ucb"
    exploration: float = 1.0
    forgetting: float = 1.0
    random_state: Any = None

    _state_type = Experience

    def _checked_actions(self) -> dict[Any, int]:
        """Each action's place."""
        try:
            places = {action: place for place, action in enumerate(self.actions)}
            valid = 0 < len(places) == len(self.actions) and not isinstance(self.actions, str | set | frozenset)
        except TypeError:
            valid = False
        if not valid:
            raise InputError(f"actions must be a list of different values, not {self.actions!r}.")
        return places

    def _settings(self) -> tuple[Any, ...]:
        return list(self.actions), self.strategy, self.exploration, self.forgetting

    def _adopt(self, columns: Columns, state: Experience) -> None:
        places = self._checked_actions()
        if self.strategy not in ("ucb", "thompson"):
            raise InputError(f"strategy must be 'ucb' or 'thompson', not {self.strategy!r}.")
        NOT_NEGATIVE.check("exploration", self.exploration)
        Limits("above 0 and at most 1, such as 0.999", 1e-300, 1).check("forgetting", self.forgetting)
        known = self.__dict__.get("_actions", list(places))
        if (list(places), len(places), columns.count) != (known, len(state.memories), len(state.ridge)):
            raise InputError("The actions and features cannot change once the bandit has played.")
        super()._adopt(columns, state)
        self._bandit = Bandit(state, self.exploration, self.strategy == "thompson", self.forgetting)
        self._places, self._adopted = places, self._settings()
        self._actions = list(places)
        self._features = {name: place for place, name in enumerate(columns.names or ())}

    def _row(self, context: Any) -> tuple[Array, list[str] | None]:
        """The context's features with room for a reward, and the names of those that are new."""
        known = self.__sklearn_is_fitted__()
        if type(context) is not np.ndarray and hasattr(context, "to_dict") and (not known or self._features):
            context = context.to_dict()
        if type(context) is dict or isinstance(context, Mapping):
            if known and self._columns.names is None:
                raise InputError("Earlier contexts were arrays, so this one cannot be a dict.")
            row, added = _from_dict(context, self._features if known else None)
        else:
            row, added = _from_array(context, self._columns.count if known else None), None
        if not math.hypot(*row.tolist()) <= _LARGEST:
            place, what = first_fault(row) or (int(np.abs(row).argmax()), f"a value too large (over {_LARGEST:g})")
            names = [*(self._features if known else ()), *(added or ())]
            raise InputError(f"Feature {names[place] if names else place!r} of the context has {what}.")
        if len(row) > FEATURE_LIMIT + 1:
            raise InputError(f"The context has {len(row) - 1:,} features; the limit is {FEATURE_LIMIT:,}.")
        return row, added

    def _ready(self, row: Array, added: list[str] | None) -> Bandit:
        """The bandit, with a feature for each of the row's and the parameters as they are now."""
        count = len(row) - 1
        if not self.__sklearn_is_fitted__():
            seed = seed_of(self.random_state)
            self._adopt(Columns(count, added), Experience.none(len(self._checked_actions()), count, seed))
        elif added:
            self._adopt(Columns(count, [*self._features, *added]), self._state.widened(len(added)))
        elif self._adopted != self._settings():
            self._adopt(self._columns, self._state)
        return self._bandit

    def choose(self, context: Any) -> Any:
        """The action to take. Until every action has had a reward, one of those that have not.

        Parameters
        ----------
        context : 1-D array or dict
            What is known of this round: numbers, and in a dict also text.

        Returns
        -------
        object
            One of `actions`.

        Examples
        --------
        >>> bandit = steepest.LinearBandit(["tea", "juice"])
        >>> for heat in range(30):
        ...     bandit = bandit.learn({"heat": heat}, "tea", 30 - heat).learn({"heat": heat}, "juice", heat)
        >>> bandit.choose({"heat": 28})
        'juice'
        """
        with LEARNING:
            row, added = self._row(context)
            place = self._ready(row, added).choose(row)
        return self._actions[place]

    def learn(self, context: Any, action: Any, reward: float) -> Self:
        """Take in what an action paid.

        Parameters
        ----------
        context : 1-D array or dict
            What is known of this round: numbers, and in a dict also text.
        action : object
            One of `actions`. It need not be the one that `choose` gave.
        reward : float
            Higher is better.

        Returns
        -------
        self

        Examples
        --------
        >>> bandit = steepest.LinearBandit(["tea", "juice"])
        >>> for heat in range(30):
        ...     bandit = bandit.learn({"heat": heat}, "tea", 30 - heat).learn({"heat": heat}, "juice", heat)
        >>> bandit.coef_.round(1).tolist()
        [[-1.0], [1.0]]
        """
        places = self.__dict__.get("_places") or self._checked_actions()
        try:
            place = places[action]
        except (KeyError, TypeError):
            raise InputError(f"Unknown action {action!r}: the actions are {list(places)[:20]}.") from None
        if not (type(reward) is float or isinstance(reward, Real | np.bool_)) or not math.fabs(reward) <= _LARGEST:
            raise InputError(f"The reward must be a finite number of at most {_LARGEST:g}, not {reward!r}.")
        with LEARNING:
            row, added = self._row(context)
            row[-1] = reward
            self._ready(row, added).learn(row, place)
        return self

    def expected_rewards(self, context: Any) -> dict[Any, float]:
        """The best guess of each action's reward, with no allowance for what is not known.

        Parameters
        ----------
        context : 1-D array or dict
            What is known of this round: numbers, and in a dict also text.

        Returns
        -------
        dict
            By action.

        Examples
        --------
        >>> bandit = steepest.LinearBandit(["tea", "juice"])
        >>> for heat in range(30):
        ...     bandit = bandit.learn({"heat": heat}, "tea", 30 - heat).learn({"heat": heat}, "juice", heat)
        >>> round(bandit.expected_rewards({"heat": 20})["juice"])
        20
        """
        with LEARNING:
            count = len(self._fitted().ridge)
            return dict(zip(self._places, self._bandit.expected(self._row(context)[0][:count]).tolist(), strict=True))

    @property
    def coef_(self) -> Array:
        """What each feature adds to each action's reward: (actions, features)."""
        self._fitted()
        return self._bandit.slopes

    @property
    def intercept_(self) -> Array:
        """Each action's expected reward in a context of zeros."""
        count = len(self._fitted().ridge)
        return self._bandit.expected(np.zeros(count))


def _from_array(context: Any, count: int | None) -> Array:
    values = numbers(context, "The context")
    if values.ndim != 1 and values.shape[:-1] != (1,):
        raise InputError(f"A context is one row, a 1-D array or a dict, but this one has the shape {values.shape}.")
    if count is not None and values.size != count:
        raise InputError(f"The context has {values.size} features, but earlier ones had {count}.")
    row = np.zeros(values.size + 1)
    row[:-1] = values
    return row


def _from_dict(context: Mapping[Any, Any], places: dict[str, int] | None) -> tuple[Array, list[str]]:
    """Text is a level, a feature called `key=text` that is 0 where it is not given. It may come late."""
    known = places or {}
    row: list[Any] = [0.0] * len(known)
    added, extra = [], []
    absent = {name for name in known if "=" not in name}
    for key, value in context.items():
        is_level = isinstance(value, str)
        name, number = (f"{key}={value}", 1.0) if is_level else (str(key), value)
        if not (type(number) is float or isinstance(number, Real | np.bool_)):
            raise InputError(f"Feature {key!r} of the context must be a number or text, not {value!r}.")
        if (place := known.get(name)) is not None:
            row[place] = number
            absent.discard(name)
        elif is_level or places is None:
            added.append(name)
            extra.append(number)
        else:
            raise InputError(f"Feature {key!r} of the context is a number, which it was not in earlier ones.")
    if absent:
        raise InputError(f"The context lacks the number {min(absent)!r}, which earlier ones had.")
    return np.array([*row, *extra, 0.0], np.float64), added
