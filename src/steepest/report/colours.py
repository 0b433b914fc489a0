"""The colours of every picture."""

# The first six stay distinct under the common kinds of colour blindness.
COLOURS = (
    "#0b6fb8", "#d95f02", "#00936c", "#b8569a", "#c99700", "#56b4e9",
    "#6a51a3", "#8c564b", "#6b8e23", "#d6274b", "#17a2b8", "#555555",
)  # fmt: skip
BLUE, ORANGE, GREEN = COLOURS[:3]
INK, GREY, FAINT = "#1c2733", "#5a6775", "#e4e8ed"


def colour(group: int) -> str:
    return COLOURS[group % len(COLOURS)]
