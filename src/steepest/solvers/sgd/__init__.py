"""Gradient descent in its batch, mini-batch, stochastic and online forms."""
