"""How long `steepest learn` takes, how large its site is, and how soon a control answers. It needs Chromium."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from playwright.sync_api import sync_playwright

# From a control's event until the next picture has been painted, for each value of each control.
ANSWERS = """async () => {
    const times = [], painted = () => new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    for (const input of document.querySelectorAll(".control input")) {
        for (let value = 0; value <= (input.type === "range" ? +input.max : 0); value++) {
            if (input.type === "range") input.value = value; else input.checked = true;
            const start = performance.now();
            input.dispatchEvent(new Event("input", { bubbles: true }));
            await painted();
            times.push(performance.now() - start);
        }
    }
    return times;
}"""


def written(name, folder, *arguments, fresh_cache=False):
    seconds = []
    for run in range(3):
        cache = {"STEEPEST_CACHE_DIR": str(folder / f"cache-{run}")} if fresh_cache else {}
        start, command = time.perf_counter(), [sys.executable, "-m", "steepest", "learn", *arguments]
        subprocess.run(command, cwd=folder, env=os.environ | cache, check=True, capture_output=True)
        seconds.append(time.perf_counter() - start)
    size = sum(path.stat().st_size for path in (folder / "steepest-lessons").iterdir())
    print(f"{name:<32}{np.median(seconds):5.1f} s (at most {max(seconds):.1f}), {size / 1e6:.1f} MB", flush=True)


def answers(site):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page, times = browser.new_page(), []
        for path in site.glob("*.html"):
            page.goto(path.as_uri())
            times += page.evaluate(ANSWERS)
    usual, worst = np.quantile(times, [0.5, 0.99])
    print(f"A control answers in {usual:.0f} ms, and in 99 of 100 moves within {worst:.0f} ms")


def table(rows):
    random = np.random.default_rng(0)
    columns = {f"c{place}": random.normal(50, 10, rows).round(3) for place in range(17)}
    words = {name: random.choice(["north", "south", "far west"], rows) for name in ("town", "road")}
    return pl.DataFrame({**columns, **words, "price": 3 * columns["c0"] + random.normal(0, 20, rows)})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        written("A first run, which compiles", folder, fresh_cache=True)
        written("Later runs", folder)
        answers(folder / "steepest-lessons")
        for rows, kind in ((200, "csv"), (1_000_000, "csv"), (1_000_000, "parquet")):
            getattr(table(rows), f"write_{kind}")(folder / f"table.{kind}")
            arguments = ["--table", f"table.{kind}", "--label", "price", "--feature", "c0"]
            written(f"{rows:,} rows of {kind}", folder, *arguments)
