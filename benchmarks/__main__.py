"""Run the cases whose names match any pattern, or all of them."""

import argparse
import importlib
import pkgutil
import re

from benchmarks import cases
from benchmarks.harness import run

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("patterns", nargs="*", help='regular expressions over "module/case name"')
parser.add_argument("--list", action="store_true", help="name the cases without running them")
parser.add_argument("--ours", action="store_true", help="skip the peers")
parser.add_argument("--budget", type=float, default=0.5, help="seconds of repeats for each contender")

if __name__ == "__main__":
    options = parser.parse_args()
    for module in pkgutil.iter_modules(cases.__path__):
        for case in importlib.import_module(f"{cases.__name__}.{module.name}").cases():
            name = f"{module.name}/{case.name}"
            if not options.patterns or any(re.search(pattern, name) for pattern in options.patterns):
                print(name if options.list else run(case, options.budget, options.ours), flush=True)
