"""The least work that fits and tests a clean numeric table: numeric_ridge.py polars|pandas TABLE LABEL."""

import json
import sys
from importlib import import_module

import numpy as np
from sklearn.linear_model import Ridge

if __name__ == "__main__":
    library, path, label = sys.argv[1:]
    table = import_module(library).read_csv(path, **({"engine": "pyarrow"} if library == "pandas" else {}))
    y, X = table[label].to_numpy(), table[[name for name in table.columns if name != label]].to_numpy()
    cut = len(y) * 4 // 5  # the rows are in random order already, and slices need no copy
    model = Ridge(1e-9, solver="cholesky").fit(X[:cut], y[:cut])
    print(json.dumps({"test": {"rmse": float(np.sqrt(np.mean((model.predict(X[cut:]) - y[cut:]) ** 2)))}}))
