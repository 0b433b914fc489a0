"""Step 4, test: metrics with their intervals, the verdict, and prediction intervals."""
