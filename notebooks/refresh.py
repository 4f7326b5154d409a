"""Execute the notebooks and store their outputs. With --check, execute them and write nothing."""

import argparse
import base64
import io
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from PIL import Image
from traitlets.config import Config

MOST_BYTES = 500_000
_LIVE_WIDGET = "application/vnd.jupyter.widget-view+json"
_METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def executed(path: Path) -> nbformat.NotebookNode:
    notebook = nbformat.read(path, as_version=4)
    options = {"timeout": 300, "record_timing": False, "store_widget_state": False, "coalesce_streams": True}
    with TemporaryDirectory() as folder:
        # Sockets in a private folder, where the system has them, so that no port is opened.
        sockets = {} if sys.platform == "win32" else {"transport": "ipc", "ip": f"{folder}/kernel"}
        client = NotebookClient(
            notebook, kernel_name="python3", config=Config(KernelManager=sockets), **options
        )
        client.execute(cwd=path.parent)
    notebook.metadata = nbformat.from_dict(_METADATA)
    for output in outputs(notebook):
        # A widget dies with its kernel. The picture stored beside it does not.
        data = output.get("data", {})
        data.pop(_LIVE_WIDGET, None)
        if "image/png" in data:
            data["image/png"] = with_a_palette(data["image/png"])
    return notebook


def with_a_palette(png: str) -> str:
    """A plot has few colours, so 256 of them keep its look in well under half of the bytes."""
    picture, stored = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB"), io.BytesIO()
    picture.quantize(method=Image.Quantize.MAXCOVERAGE).save(stored, "png", optimize=True)
    return base64.b64encode(stored.getvalue()).decode()


def outputs(notebook: nbformat.NotebookNode) -> list[nbformat.NotebookNode]:
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def faults(notebook: nbformat.NotebookNode) -> list[str]:
    """A warning names a path on this machine, and a large notebook does not show on a code host."""
    found = [f"it warns: {output.text}" for output in outputs(notebook) if output.get("name") == "stderr"]
    size = len(nbformat.writes(notebook).encode())
    return found + [f"it takes {size:,} bytes, and the limit is {MOST_BYTES:,}"] * (size > MOST_BYTES)


def refresh(path: Path, *, write: bool) -> bool:
    try:
        notebook = executed(path)
        found = faults(notebook)
    except (CellExecutionError, OSError) as error:
        found = [str(error)]
    if write and not found:
        path.write_text(nbformat.writes(notebook) + "\n", encoding="utf-8", newline="\n")
    print(f"{path.name}: {'; '.join(found) or 'ok'}", flush=True)
    return not found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing")
    parser.add_argument("notebooks", nargs="*", type=Path, help="all of them by default")
    arguments = parser.parse_args()
    paths = arguments.notebooks or sorted(Path(__file__).parent.glob("*.ipynb"))
    passed = [refresh(path, write=not arguments.check) for path in paths]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
