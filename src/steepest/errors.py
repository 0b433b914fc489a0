"""What Steepest raises and warns about."""


class InputError(ValueError):
    """Bad data or a bad option. The message names the cause; the command exits with status 2."""


class NotFiniteError(InputError):
    """A sum came out NaN or infinite. Whoever knows the columns' names says which one is at fault."""


class TrainingWarning(UserWarning):
    """A fit ended with a status other than "converged". The message is its diagnosis."""


def require(condition: object, fault: str) -> None:
    """That a model's parts belong together. Only a damaged file can break it, and its reader names the file."""
    if not condition:
        raise ValueError(fault)
