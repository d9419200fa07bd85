"""Every code block in the README and docs/ runs and prints what the page shows, every link leads somewhere, and every
example runs. With REFRESH_GOLDEN=1, the pages' outputs are written afresh."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, assert_close

MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [page for page in MANUAL if "```" in page.read_text(encoding="utf-8")]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
NUMBER = re.compile(r"([-+]?\d[\d,]*(?:\.\d*)?(?:e[-+]\d+)?)")
# Those that are left out have tests of their own.
EXAMPLES = {each for each in (ROOT / "examples").glob("*.py") if each.stem not in ("calibration", "cva", "phoenix")}
# Under these, the commands that would start this suite or change this environment only say what they would do.
REHEARSE = 'make() { command make --dry-run "$@"; }; pip() { python -m pip "$@" --dry-run --no-deps; }\n'


def output_of(command, folder):
    programs = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PATH": programs, "MPLBACKEND": "agg"}
    # Hides the software drivers, on which every validation would compile slowly.
    environment |= dict.fromkeys(("OCL_ICD_VENDORS", "VK_ICD_FILENAMES", "VK_DRIVER_FILES"), str(folder / "none"))
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.quick(page=[page for page in PAGES if page.stem in ("README", "tutorial")])
def test_code_blocks(page, tmp_path):
    run_code_blocks(page, ROOT / "examples", tmp_path)


def run_code_blocks(page, examples, tmp_path):
    """A block that starts with a file's name as a comment is saved there, for the commands that follow.

    The other Python blocks make one script. A block marked `output` shows what the one before it prints.
    """
    shutil.copytree(examples, tmp_path / "examples")
    text, script, shown = page.read_text(encoding="utf-8"), [], []
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if name := re.match(r"# (\w+\.\w+)\n", code):
            (tmp_path / name[1]).write_text(code, encoding="utf-8")
        elif language == "sh":
            folder = ROOT if re.search(r"^(make|pip) ", code, re.MULTILINE) else tmp_path
            assert os.name == "nt" or output_of(["bash", "-eo", "pipefail", "-c", REHEARSE + code], folder)
        elif language == "output":
            script[-1] = f"print(end='\\f')\n{script[-1]}print(end='\\f')\n"
            shown.append(block)
        else:
            assert language in ("python", "text")
            script += [code] * (language == "python")
    if not script:
        return
    (tmp_path / "page.py").write_text("\n".join(script), encoding="utf-8")
    # The release's page on clusters leaves Dask its usual port, which another cluster may hold.
    printed = output_of([sys.executable, "-W", "error", "-W", "ignore:Port 8787", "page.py"], tmp_path)
    assert printed
    for block, output in reversed(list(zip(shown, printed.split("\f")[1::2], strict=True))):
        if not reads_the_same(block[2], output):
            assert os.environ.get("REFRESH_GOLDEN"), f"{page.name} shows\n{block[2]}but prints\n{output}"
            text = text[: block.start(2)] + output + text[block.end(2) :]
            page.write_text(text, encoding="utf-8")


def reads_the_same(shown, printed):
    """But for a run's seconds, and for one unit in a number's last digit, which another CPU may round the other way."""
    ours, theirs = (NUMBER.split(re.sub(r" |\S+ s$", "", each, flags=re.MULTILINE)) for each in (shown, printed))
    pairs = ([Decimal(each.replace(",", "")) for each in pair] for pair in zip(ours[1::2], theirs[1::2]))
    return ours[::2] == theirs[::2] and all(abs(a - b) <= Decimal(1).scaleb(b.as_tuple().exponent) for a, b in pairs)


def test_an_output_that_has_gone_stale_is_noticed():
    printed = "value 5.362 +- 0.0078\n1,000 paths, 0.686 s\n"
    assert reads_the_same("value  5.363 +- 0.0078\n1,000 paths, 12 s\n", printed)
    for old, new in ("5.362", "5.364"), ("5.362", "-5.362"), ("value", "delta"), ("1,000", "2,000"), ("\n", "\n1\n"):
        assert not reads_the_same(printed.replace(old, new), printed)


def prose_of(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def links_of(page):
    """The file and the anchor of each link within the project."""
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def test_links_lead_somewhere():
    broken = [
        f"{page.name} links to {file.name}#{anchor}"
        for page in (*MANUAL, ROOT / "examples/README.md")
        for file, anchor in links_of(page)
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]
    assert not broken


def test_the_readme_links_to_every_page():
    assert {page.resolve() for page in MANUAL[1:]} <= {file for file, _ in links_of(MANUAL[0])}


@pytest.mark.parametrize("example", sorted(EXAMPLES), ids=lambda example: example.name)
@pytest.mark.quick(example=ROOT / "examples/asian.py")
def test_examples(example, tmp_path):
    assert output_of([sys.executable, "-W", "error", example], tmp_path)


@pytest.mark.slow
def test_the_notebook_tour(tmp_path):
    assert output_of(
        [sys.executable, "-W", "error::UserWarning", "-m", "IPython", ROOT / "examples/tour.ipynb"], tmp_path
    )


@pytest.mark.slow
def test_the_calibration_compiles_once(compiles):
    example = runpy.run_path(str(ROOT / "examples/calibration.py"))
    compiles.clear()
    example["priced"](0.05, 0.07, 0.25, -0.5)
    assert example["fit"].nfev > 3 and not compiles and len(example["calls"]._specialiser.known[False]) == 1


@pytest.mark.slow
def test_the_phoenix_agrees_with_bumps_and_has_a_quiet_theta():
    example = runpy.run_path(str(ROOT / "examples/phoenix.py"), run_name="__main__")
    for name, size in (("swaps", 0.005), ("vols", 0.005)):
        greeks, errors = (
            each[f"market.{name}"].to_numpy() for each in (example["result"].greeks, example["result"].greeks_stderr)
        )
        for unit in np.eye(greeks.size).reshape(-1, *greeks.shape):
            slope, error = example["bump"](name, size, unit)
            assert_close(np.sum(greeks * unit), np.hypot(error, np.sum(errors * unit)), slope)
            assert error < 0.1 * abs(greeks).max()
    (keyed, keyed_error), (plain, plain_error) = map(example["theta"], (True, False))
    assert keyed_error < plain_error / 10 and abs(keyed - plain) < 4 * plain_error
    market = example["Market"](**example["QUOTES"])
    price = example["NOTE"].price
    assert price.sample(market, paths=20) == pytest.approx([price.replay(market, path=path) for path in range(20)])


@pytest.mark.slow
def test_the_cva_example(tmp_path, monkeypatch):
    """With one Bermudan, which compiles sooner than ten, and which is sure to be exercised on its first date."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    example = runpy.run_path(str(ROOT / "examples/cva.py"))
    market, swap = example["market"], example["Swap"]
    swaps = [swap(100.0, -0.2, 120), swap(-40.0, 0.2, 60), swap(40.0, 0.2, 60)]  # always in the money
    trades = {"swaps": swaps, "bermudans": [swap(10.0, -0.2, 120)], "threshold": 1e9, "lag": 1}
    charge, lines = example["report"](market, trades, 2**13)
    assert (tmp_path / "cva.png").exists() and np.all(lines["97.5%"].value >= lines["expected"].value - 1e-9)

    def exact(quotes, hazard_rates):
        """Without an option on it, a discounted exposure is worth the flows that are left."""
        quotes, months = np.interp(np.arange(1, 11), [1, 2, 3, 5, 7, 10], quotes), np.arange(1, 120)
        yearly = np.linalg.solve(np.eye(10) + np.tri(10) * quotes[:, None], np.ones(10))
        bonds = np.exp(months / 12 * np.interp(months / 12, np.arange(1, 11), np.log(yearly) / np.arange(1, 11)))
        left = bonds - yearly[-1] + 0.2 * np.cumsum(yearly[::-1])[::-1][months // 12]
        survival = np.exp(-np.cumsum([0, *np.repeat(hazard_rates, [12, 24, 24, 59])]) / 12)
        return 0.6 * (100 * left + 10 * left[np.maximum(months, 12) - 1]) @ -np.diff(survival)

    quotes, hazard_rates = market.swap_quotes, market.hazard_rates
    assert abs(charge.value - exact(quotes, hazard_rates)) < 4 * charge.stderr < 0.01 * charge.value
    slopes = [(exact(quotes + move, hazard_rates) - exact(quotes, hazard_rates)) / 1e-7 for move in 1e-7 * np.eye(6)]
    assert np.all(abs(charge.greeks["market.swap_quotes"] - slopes) < 4 * charge.greeks_stderr["market.swap_quotes"])
