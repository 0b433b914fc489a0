"""Each module has a function `cases()` that yields `Case`s."""
