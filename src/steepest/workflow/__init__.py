"""The five steps: get, clean, train, test, improve."""
