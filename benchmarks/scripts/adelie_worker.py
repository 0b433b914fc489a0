"""adelie needs an older NumPy, so it runs in an environment of its own, and answers one line with one line.

Its arguments are a file with X and y. For each line it cross-validates a lasso, refits it, and writes the weights.
"""

import json
import os
import sys

import adelie
import numpy as np

held = np.load(sys.argv[1])
X, glm = np.asfortranarray(held["X"]), adelie.glm.gaussian(held["y"])
settings = {"n_threads": len(os.sched_getaffinity(0)), "progress_bar": False, "early_exit": False}
for _ in sys.stdin:
    search = adelie.cv_grpnet(X, glm, min_ratio=0.01, lmda_path_size=100, n_folds=5, seed=0, **settings)
    found = adelie.grpnet(X, glm, lmda_path=search.lmdas[: search.best_idx + 1], **settings)
    model = {"coef_": found.betas[-1].toarray()[0].tolist(), "intercept_": found.intercepts[-1]}
    print(json.dumps(model | {"alpha_": search.lmdas[search.best_idx]}), flush=True)
