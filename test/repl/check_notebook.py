"""Runs a notebook twice in one kernel, and checks what it shows each time.

Usage: check_notebook.py NOTEBOOK HEADER, where HEADER is the cling.hpp to load.
"""

import base64
import copy
import re
import sys
from typing import Any
from xml.etree import ElementTree

import nbclient  # type: ignore[import-not-found]
import nbformat  # type: ignore[import-not-found]

EXPECTED = [
    ("text/html", "<td>7.5</td><td>10.5</td>"),
    ("text/plain", "FLOAT64[2]\n[2.0, 4.0]"),
    ("text/plain", "FLOAT64[3]\n[2.0, 4.0, 6.0]"),
    ("text/plain", "FLOAT64[]\n12.0"),
    ("text/plain", "FLOAT64[3]\n[3.0, 12.0, 27.0]"),
    ("text/plain", "FLOAT64[3]\n[300.0, 1200.0, 2700.0]"),
    ("text/plain", "1"),
    ("image/svg+xml", ">Training</text>"),
    ("text/plain", "BOOL[]\ntrue"),
    ("image/png", ""),
]


def check(cells: list[Any]) -> None:
    """Exits with a message unless the cells show what is expected, and nothing else."""
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    if len(outputs) != len(EXPECTED):
        sys.exit(f"expected {len(EXPECTED)} outputs, got {outputs}")
    for output, (mime_type, part) in zip(outputs, EXPECTED):
        shown = output.get("data", {}).get(mime_type)
        if shown is None or part not in shown:
            sys.exit(f"expected {mime_type} with {part!r}, got {output}")
        if mime_type == "image/svg+xml":
            ElementTree.fromstring(shown)
        if mime_type == "image/png" and not base64.b64decode(shown).startswith(
            b"\x89PNG"
        ):
            sys.exit(f"expected a PNG file, got {shown}")


def main(path: str, header: str) -> None:
    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        cell.source = re.sub(
            r'"[^"]*/cling\.hpp"', lambda _: f'"{header}"', cell.source
        )
    count = len(notebook.cells)
    notebook.cells += copy.deepcopy(notebook.cells)
    nbclient.NotebookClient(notebook, timeout=300).execute()
    check(notebook.cells[:count])
    check(notebook.cells[count:])


if __name__ == "__main__":
    main(*sys.argv[1:])
