"""What Steepest raises and warns about."""


class InputError(ValueError):
    """Bad data or a bad option. It is a ValueError whose message names the cause; the command exits with status 2.

    Examples
    --------
    >>> try:
    ...     steepest.Ridge(alpha=-1).fit([[0], [1]], [0, 1])
    ... except steepest.InputError as error:
    ...     print(error)
    alpha must be zero or a positive number, not -1.
    """


class NotFiniteError(InputError):
    """A sum came out NaN or infinite. Whoever knows the columns' names says which one is at fault."""


class TrainingWarning(UserWarning):
    """A fit did not end as it was asked to, as its status says. The message is its diagnosis.

    Examples
    --------
    >>> import warnings
    >>> too_fast = steepest.LinearRegression(solver=steepest.GradientDescent(learning_rate=10))
    >>> with warnings.catch_warnings(action="ignore", category=steepest.TrainingWarning):
    ...     too_fast.fit([[0], [1], [2]], [1, 3, 5]).status_
    'diverged'
    """


def require(condition: object, fault: str) -> None:
    """That a model's parts belong together. Only a damaged file can break it, and its reader names the file."""
    if not condition:
        raise ValueError(fault)
