"""The passes for blocks that lie on a GPU. Only `block` may be imported where CuPy is missing."""
