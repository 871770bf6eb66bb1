"""Everything that depends on Jupyter Book: the table of contents, and building the HTML."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml

from prevlib.errors import InputError, PrevlibError

# All that the pages load of MathJax. The rest of it is three quarters of the site.
_MATHJAX = ("tex-chtml.js", "output/chtml/fonts", "input/tex/extensions")


class Contents:
    """The book's pages. They move up out of ``book/``, so that the front page is ``index.html``."""

    def __init__(self, book: Path, with_manual: bool) -> None:
        self.book = book
        try:
            self.toc = yaml.safe_load(
                (book / "_toc.yml").read_text("utf-8").replace(": book/", ": ")
            )
            parts = self.toc["parts"]
        except (yaml.YAMLError, KeyError, TypeError) as error:
            raise InputError(
                f"_toc.yml must be YAML that lists the book's parts: {error}"
            ) from None
        report = [part for part in parts if part.get("caption") != "Manual"]
        self.toc["parts"] = parts if with_manual else report
        self.printed = [self.toc["root"], *_files(report)]
        paths = {
            name: book / "book" / f"{name}.ipynb"
            for name in [self.toc["root"], *_files(self.toc["parts"])]
        }
        self.notebooks = {name: path for name, path in paths.items() if path.exists()}

    def stage(self, source: Path) -> None:
        """Copy all but the notebooks, whose pages come from running them."""
        shutil.copytree(
            self.book / "book",
            source,
            copy_function=shutil.copyfile,
            ignore=shutil.ignore_patterns(".*", "*.ipynb", "headline.svg"),
        )
        config = (self.book / "_config.yml").read_text("utf-8")
        (source / "_config.yml").write_text(config.replace("book/_static", "_static"), "utf-8")
        (source / "_toc.yml").write_text(yaml.safe_dump(self.toc), "utf-8")


def _files(parts: list[dict[str, Any]]) -> list[str]:
    return [chapter["file"] for part in parts for chapter in part["chapters"]]


def render(source: Path, work: Path) -> Path:
    """Build the staged pages, with warnings as errors. Returns the folder of HTML."""
    command = [
        "-c",
        "from jupyter_book.cli.main import main; main()",
        "build",
        source,
        "--path-output",
        work,
    ]
    done = subprocess.run(
        [sys.executable, *map(str, command), "-W", "--keep-going", "--all", "-q"],
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        lines = done.stderr.replace(f"{source}/", "").splitlines()
        causes = [line for line in lines if "WARNING" in line or "ERROR" in line] or lines[-8:]
        raise PrevlibError("The site failed to build:\n" + "\n".join(causes[:10]))
    html = work / "_build" / "html"
    for script in html.rglob("tex-chtml.js"):
        for file in [path for path in script.parent.rglob("*") if path.is_file()]:
            if not file.relative_to(script.parent).as_posix().startswith(_MATHJAX):
                file.unlink()
    for source_map in list(html.rglob("*.map")):
        source_map.unlink()
    (html / ".nojekyll").touch()
    return html
