"""Recipes, fitted weights, penalty search, inference, metrics and the model file."""
