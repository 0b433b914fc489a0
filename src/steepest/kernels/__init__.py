"""Passes over one block of rows, and the machine code behind them."""
