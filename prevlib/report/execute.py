"""Running one chapter under papermill, with only the parameters that it declares."""

import ast
import copy
import logging
import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from papermill.parameterize import parameterize_notebook

from prevlib.errors import InputError, PrevlibError
from prevlib.report.book import PACKAGE
from prevlib.report.display import BUILD_CACHE, literal
from prevlib.report.pages import Page

logging.getLogger("papermill").setLevel(logging.CRITICAL)


class ChapterError(PrevlibError):
    """A chapter failed, or raised a warning."""


def read_chapter(path: Path) -> nbformat.NotebookNode:
    """Read a chapter's notebook."""
    try:
        return nbformat.read(path, as_version=4)
    except (ValueError, nbformat.ValidationError) as error:
        raise InputError(f"Chapter {path.stem} is not a valid notebook: {error}") from None


def declared(path: Path) -> set[str]:
    """Return the names that a chapter's ``parameters`` cell assigns."""
    cells = [
        cell.source
        for cell in read_chapter(path).cells
        if "parameters" in cell.metadata.get("tags", ())
    ]
    try:
        nodes = ast.walk(ast.parse("\n".join(cells)))
    except SyntaxError as error:
        raise InputError(
            f"Chapter {path.stem} has a syntax error in its parameters: {error.msg}"
        ) from None
    return {
        node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }


def run_chapter(
    path: Path, name: str, parameters: Mapping[str, Any], public: Mapping[str, Any], cache: Path
) -> dict[str, bytes]:
    """Run a chapter, and return its page's files. ``public`` are the parameters to publish."""
    source, page = read_chapter(path), Page(name)
    with tempfile.TemporaryDirectory() as folder:
        # This interpreter's kernel, whatever others exist, and where possible with no open port.
        private = {} if sys.platform == "win32" else {"transport": "ipc", "ip": f"{folder}/kernel"}
        manager = AsyncKernelManager(
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            connection_file=f"{folder}/kernel.json",
            **private,
        )
        paths = [str(PACKAGE.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = {
            BUILD_CACHE: str(cache),
            "PYTHONPATH": os.pathsep.join(paths),
            "OPENBLAS_NUM_THREADS": "1",
            "IPYTHONDIR": folder,
        }
        try:
            with Path(folder, "log").open("w") as log:
                run_sync(manager.start_kernel)(
                    env=os.environ | environment,
                    stdout=log,
                    stderr=log,
                    extra_arguments=["--HistoryManager.enabled=False"],
                )
            done = papermill.execute_notebook(
                str(path),
                None,
                dict(parameters),
                kernel_name="python3",
                progress_bar=False,
                km=manager,
            )
        except papermill.PapermillExecutionError as error:
            if error.ename != "Unsupported":
                raise ChapterError(
                    f"Chapter {name} failed: {error.ename}: {error.evalue}"
                ) from None
            title = source.cells[0].source.partition("\n")[0]
            why = f"This chapter does not apply to these data. {literal(error.evalue)}"
            return {f"{name}.md": f"{title}\n\n{why}\n".encode()}
        except RuntimeError as error:
            raise ChapterError(f"Chapter {name} failed: {error}") from None
        finally:
            if manager.has_kernel:
                run_sync(manager.shutdown_kernel)(now=True)
    for output in (output for cell in done.cells for output in cell.get("outputs", ())):
        if output.get("name") == "stderr":
            raise ChapterError(f"Chapter {name} raised a warning: {output.text.strip()}")
    runnable = copy.deepcopy(source)
    if public:
        runnable.metadata.papermill = {}
        for cell in runnable.cells:
            cell.metadata.setdefault("tags", [])
        runnable = parameterize_notebook(runnable, dict(public), kernel_name="python3")
        del runnable.metadata["papermill"]
    for at, cell in enumerate(runnable.cells):
        cell.id = f"cell-{at}"
        if cell.cell_type == "code":
            cell.outputs = []
    page.write(done, nbformat.writes(runnable))
    return page.files
