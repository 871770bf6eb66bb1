"""Whole reports, built once and then read as files and in a browser."""

import json
import os
import re
import shutil
import subprocess
import sys
from urllib.parse import unquote, urlparse

import nbformat
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import sync_playwright

from prevlib import InputError
from prevlib.report.pdf import QUIET_FLAGS, find_browser
from tests.helpers import ROOT

pytestmark = pytest.mark.site
QUICK = ["-p", "replicates", "20", "-p", "pooled_replicates", "2"]
CHAPTERS = sorted((ROOT / "book").glob("*.ipynb"))
ODD = ["<b>East</b> $5 & `x` $", "=West_a*b|c"]


def cli(*arguments, module="prevlib", cwd=ROOT):
    # The kernel named python3 must be this interpreter's.
    environment = os.environ | {
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    }
    done = subprocess.run(
        [sys.executable, "-m", module, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=environment,
    )
    return done.returncode, done.stdout + done.stderr


def ran(printed):
    return set(re.findall(r"\] (\S+): ran", printed))


def text(site, name):
    return (
        BeautifulSoup((site / "html" / f"{name}.html").read_text("utf-8"), "html.parser")
        .select("article")[0]
        .get_text()
    )


@pytest.fixture(scope="module")
def browser_path():
    try:
        return find_browser()
    except InputError:
        if os.environ.get("CI"):
            raise
        pytest.skip("needs Chromium")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    out = tmp_path_factory.mktemp("example")
    status, printed = cli("report", *QUICK, "--out", out)
    assert status == 0 and "arning" not in printed, printed
    return out


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A small unweighted survey: no sex, odd labels, a tiny group, an outcome with no cases."""
    folder, rng = tmp_path_factory.mktemp("own"), np.random.default_rng(1)
    data = {
        "age": rng.integers(18, 86, 93),
        "site": [*rng.choice(ODD, 90), *["Tiny"] * 3],
        "never": "no",
        "cough": rng.random(93) < 0.2,
    }
    pd.DataFrame(data).to_csv(folder / "small.csv", index=False)
    (folder / "own.yml").write_text(
        "data: small.csv\nage: age\nby: site\nlevel: 0.9\nage_bands: [18, 40, 60]\noutcomes: "
        "[never, cough]\n"
    )
    assert cli("chapters", folder / "edited")[0] == 0
    arguments = ["report", folder / "own.yml", *QUICK, "--book", folder / "edited", "--out", folder]
    status, printed = cli(*arguments)
    assert status == 0, printed
    return folder, arguments


@pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: path.stem)
def test_chapters_are_clean_and_teach(path):
    cells = nbformat.read(path, 4).cells
    tags = [tag for cell in cells for tag in cell.metadata.get("tags", ())]
    assert not any(cell.get("outputs") for cell in cells) and tags.count("parameters") == 1
    assert 2 <= tags.count("exercise") <= 4 or path.stem in ("index", "provenance")


def test_the_site_is_small_and_its_figures_are_described(site):
    files = [path for path in (site / "html").rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 25e6
    figures = [
        f
        for path in (site / "html").glob("*.html")
        for f in BeautifulSoup(path.read_text("utf-8"), "html.parser").select("figure")
    ]
    assert len(figures) >= 10 and all(
        len(f.img["alt"]) > 30 and f.select(".caption-number") for f in figures
    )


def test_pages_work_offline_on_a_phone(site, browser_path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=browser_path, args=QUIET_FLAGS)
        page, faults = browser.new_page(viewport={"width": 375, "height": 700}), []
        page.route(
            re.compile("^https?:"), lambda route: (faults.append(route.request.url), route.abort())
        )
        page.on("requestfailed", lambda request: faults.append(request.url))
        pages = [path for path in (site / "html").rglob("*.html") if "_static" not in path.parts]
        for path in pages:
            page.goto(path.as_uri())
            page.evaluate("window.MathJax?.startup?.promise")
            page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
            assert page.locator(".math:not(:has(mjx-container)), mjx-merror").count() == 0, path
            assert page.evaluate("document.documentElement.scrollWidth") <= 375, path
            for link in map(
                urlparse, page.eval_on_selector_all("a[href]", "links => links.map(a => a.href)")
            ):
                if link.scheme == "file":
                    target = (site / unquote(link.path)).read_bytes()
                    assert (
                        not link.fragment or f'id="{unquote(link.fragment)}"'.encode() in target
                    ), link
        assert len(pages) > 20 and faults == []

        for name in ("first-lesson", "model", "prior-choice"):
            page.goto((site / "html" / f"{name}.html").as_uri())
            slider = page.locator(".slider")
            before = slider.locator("p").inner_text(), slider.locator("g:visible").inner_html()
            slider.locator("input").first.press("ArrowRight")
            assert (
                slider.locator("p").inner_text() != before[0]
                and slider.locator("g:visible").inner_html() != before[1]
            )


def test_only_the_affected_chapter_runs_again_and_the_pdf_prints(site, browser_path):
    before = text(site, "model"), text(site, "prevalence-tables")
    status, printed = cli("report", *QUICK, "-p", "split", "region", "--out", site, "--pdf")
    assert status == 0 and ran(printed) == {"model", "provenance"}, printed
    assert text(site, "model") != before[0] and text(site, "prevalence-tables") == before[1]
    printout = (site / "report.pdf").read_bytes()
    assert len(re.findall(rb"/Type /Page\b", printout)) > 20 and b"file:" not in printout


@pytest.mark.parametrize(
    ("name", "value"),
    [("sed", 1), ("link", "logti"), ("outcome", "diabete"), ("group", "Cubn"), ("split", "regon")],
)
def test_parameters_are_checked_before_any_work(command, name, value, tmp_path):
    status, printed = command("report", "-p", name, value, "--out", tmp_path / "out")
    assert status == 1 and "Did you mean" in printed and not (tmp_path / "out").exists()


def test_a_folder_of_someone_elses_is_not_replaced(command, tmp_path):
    (tmp_path / "html").mkdir()
    (tmp_path / "html" / "mine.txt").write_text("mine")
    assert "did not make" in command("report", "--out", tmp_path)[1]


def test_a_missing_browser_is_named(command, tmp_path, monkeypatch):
    monkeypatch.setenv("PREVLIB_BROWSER", "no-such-browser")
    assert "needs Chromium" in command("report", "--pdf", "--out", tmp_path)[1]


def test_a_chapter_runs_alone_and_follows_its_parameters(tmp_path):
    def outputs(*parameters):
        status, printed = cli(
            "book/link-sensitivity.ipynb", tmp_path / "out.ipynb", *parameters, module="papermill"
        )
        assert status == 0, printed
        found = [
            output.get("data", {})
            for cell in nbformat.read(tmp_path / "out.ipynb", 4).cells
            for output in cell.get("outputs", ())
        ]
        return [
            [data[kind] for data in found if kind in data]
            for kind in ("text/markdown", "image/png", "text/html")
        ]

    first, other = outputs("-p", "seed", 2), outputs("-p", "seed", 2, "-p", "outcome", "asthma")
    assert first == outputs("-p", "seed", 2)
    assert all(a != b for a, b in zip(first, other)) and "Asthma" in other[0][0]


def test_a_report_on_ones_own_data_speaks_only_of_them(own):
    folder, _ = own
    for path in (folder / "html").rglob("*.*"):
        if (
            path.suffix in (".html", ".csv", ".ipynb", ".svg", ".js")
            and "_static" not in path.parts
        ):
            assert not re.search(
                f"MEPS|Latino|{folder}|{ROOT}|{sys.prefix}", path.read_text("utf-8")
            ), path
    tables = text(folder, "prevalence-tables")
    assert (
        all(label in tables for label in ODD)
        and "90% interval" in tables
        and "Withheld to protect" in tables
    )
    assert "does not apply" in text(folder, "model") and "four or more age bands" in text(
        folder, "model"
    )
    tidy = pd.read_csv(next((folder / "html").rglob("prevalence-tables-table-1.csv")))
    assert tidy.query("site == 'Tiny' or is_total")[["estimate", "cases"]].isna().all(axis=None)


def test_a_downloaded_notebook_runs_beside_the_data(own):
    folder, _ = own
    shutil.copy(next((folder / "html").rglob("prevalence-tables.ipynb")), folder)
    status, printed = cli("prevalence-tables.ipynb", "out.ipynb", module="papermill", cwd=folder)
    assert status == 0 and "Tiny" in (folder / "out.ipynb").read_text("utf-8"), printed


@pytest.mark.parametrize(
    ("code", "cause"),
    [("1 / 0", "ZeroDivisionError"), ("import warnings; warnings.warn('careful')", "careful")],
)
def test_a_failing_chapter_is_named_and_the_site_stays_whole(own, code, cause):
    folder, arguments = own
    path, before = folder / "edited" / "book" / "data.ipynb", text(folder, "data")
    original = path.read_text("utf-8")
    notebook = json.loads(original)
    notebook["cells"][2]["source"] = code
    path.write_text(json.dumps(notebook | {"cells": notebook["cells"][:3]}))
    status, printed = cli(*arguments)
    path.write_text(original, "utf-8")
    assert (
        status == 1
        and "Chapter data" in printed
        and cause in printed
        and "Traceback" not in printed
    )
    assert text(folder, "data") == before


def test_changed_data_leave_no_stale_page(own):
    folder, arguments = own
    before = text(folder, "prevalence-tables")
    with (folder / "small.csv").open("a") as file:
        file.write("40,Tiny,no,True\n")
    assert ran(cli(*arguments)[1]) == {path.stem for path in CHAPTERS} - {"first-lesson"}
    assert text(folder, "prevalence-tables") != before
