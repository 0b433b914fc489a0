"""The hot loops. Imported, with Numba, only when one of them has to be compiled."""
