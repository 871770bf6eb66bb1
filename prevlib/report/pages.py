"""Turning an executed notebook into a MyST page and the files that go with it."""

import base64
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from nbformat import NotebookNode

from prevlib.report.display import MIME, literal

_HIDDEN = {"parameters", "injected-parameters", "remove-input"}


def _fence(opening: str, body: str) -> str:
    """Fence a block with more backticks than any inside it."""
    longest = max((len(list(run)) for mark, run in groupby(body) if mark == "`"), default=0)
    ticks = "`" * max(3, longest + 1)
    return f"{ticks}{opening}\n{body}\n{ticks}"


@dataclass
class Page:
    """One chapter's page. ``files`` maps paths in the site's source to their contents."""

    name: str
    files: dict[str, bytes] = field(default_factory=dict)

    def write(self, notebook: NotebookNode, runnable: str) -> None:
        """Write the page, with code folded away and a copy of the notebook to download."""
        parts, exercises = [], 0
        for role, cells in groupby(
            notebook.cells, lambda c: {"exercise", "solution"} & set(c.metadata.get("tags", ()))
        ):
            text = "\n\n".join(self._cell(cell, folded=not role) for cell in cells)
            if "exercise" in role:
                exercises += 1
                text = _fence(f"{{admonition}} Exercise {exercises}", f":class: exercise\n\n{text}")
            elif role:
                text = _fence("{dropdown} Solution", f":class-container: solution\n\n{text}")
            parts.append(text)
        download = self._add(".ipynb", runnable.encode(), "")
        parts.append(
            _fence(
                "{div} downloads", f"{{download}}`Download this page as a notebook <{download}>`"
            )
        )
        self.files[f"{self.name}.md"] = "\n\n".join(parts).encode()

    def _add(self, suffix: str, content: bytes, kind: str) -> str:
        count = 1 + sum(name.endswith(suffix) for name in self.files)
        name = f"_files/{self.name.replace('/', '-')}{f'-{kind}-{count}' * bool(kind)}{suffix}"
        self.files[name] = content
        return f"/{name}"

    def _cell(self, cell: NotebookNode, folded: bool) -> str:
        if cell.cell_type != "code":
            return str(cell.source)
        parts = []
        if cell.source.strip() and not _HIDDEN & set(cell.metadata.get("tags", ())):
            code = _fence("python", cell.source)
            parts.append(
                _fence("{dropdown} Show the code", f":class-container: code\n\n{code}")
                if folded
                else code
            )
        # A kernel may split what one cell prints into several outputs.
        for printed, outputs in groupby(cell.outputs, lambda output: "text" in output):
            run = list(outputs)
            if printed:
                parts.append(_fence("text", "".join(output.text for output in run).rstrip()))
            else:
                parts += [self._output(output.data) for output in run]
        return "\n\n".join(parts)

    def _output(self, data: dict[str, Any]) -> str:
        if MIME in data:
            return (
                self._figure(data[MIME])
                if data[MIME]["kind"] == "figure"
                else self._table(data[MIME])
            )
        if "text/markdown" in data:
            return str(data["text/markdown"])
        if "image/png" in data:
            return (
                f"![A figure]({self._add('.png', base64.b64decode(data['image/png']), 'figure')})"
            )
        if "text/html" in data:
            return _fence("{raw} html", data["text/html"])
        return _fence("text", data.get("text/plain", ""))

    def _figure(self, item: dict[str, Any]) -> str:
        path = self._add(".svg", item["svg"].encode(), "figure")
        alt = item["alt"].replace("'", "''")
        return _fence(
            f"{{figure}} {path}",
            f":alt: '{alt}'\n:name: {path[8:-4]}\n:width: 100%\n\n{item['caption']}",
        )

    def _table(self, item: dict[str, Any]) -> str:
        csv, xlsx = (
            self._add(f".{kind}", base64.b64decode(item["files"][kind]), "table")
            for kind in ("csv", "xlsx")
        )
        rows = [
            list(map(literal, item["header"])),
            [":--" if at < item["labels"] else "--:" for at in range(len(item["header"]))],
        ]
        for row in item["rows"]:
            cells = [literal(text) + f"{{sup}}`{mark}`" * bool(mark) for text, mark in row]
            rows.append(cells if any(cells[1:]) else [f"**{cells[0]}**", *cells[1:]])  # a heading
        grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        title = "".join(
            f"&#{ord(letter)};" if letter == "`" else literal(letter) for letter in item["title"]
        )
        parts = [_fence(f"{{table}} {title}", f":name: {csv[8:-4]}\n\n{grid}")]
        if item["notes"]:
            parts.append(
                _fence(
                    "{div} notes",
                    "\n\n".join(
                        f"{{sup}}`{mark}` {literal(note)}" for mark, note in item["notes"].items()
                    ),
                )
            )
        links = f"{{download}}`CSV <{csv}>` · {{download}}`Excel <{xlsx}>`"
        return "\n\n".join([*parts, _fence("{div} downloads", links)])
