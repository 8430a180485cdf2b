"""Redraw the manual's pictures and printed output from its own code: `python tools/run_manual.py [PAGE...]`.

A page's Python blocks are one program. A `text` block straight after one of them shows what it prints, and an
image `pictures/NAME.png` is the file `NAME.png` that the program saves.
"""

import io
import re
import runpy
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path
from unittest.mock import patch

DOCS = Path(__file__).parents[1] / "docs"
BLOCK = re.compile(r"^```python\n(.*?)^```\n(\n```text\n.*?^```\n)?", re.DOTALL | re.MULTILINE)
PICTURE = re.compile(r"\]\(pictures/([^)]+)\)")
COLOURS = 128  # A palette makes a plot about a third of the size.


def run_script(script: Path, folder: Path) -> str:
    """What it prints, when run in that folder with no display. Sharing this process saves the imports."""
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    with chdir(folder), redirect_stdout(io.StringIO()) as output, patch.object(sys, "argv", [str(script)]):
        try:
            runpy.run_path(str(script), run_name="__main__")
        finally:
            plt.close("all")
    return output.getvalue()


def run_page(text: str, folder: Path, then: str = "") -> list[str]:
    """What each block prints. The code `then` runs last, and sees the page's variables."""
    script = folder / "page.py"
    script.write_text("".join(f'{code}print(end="\\f")\n' for code, _ in BLOCK.findall(text)) + then, "utf-8")
    return run_script(script, folder).split("\f")[:-1]


def refresh(page: Path) -> None:
    from PIL import Image

    text = page.read_text("utf-8")
    pictures = PICTURE.findall(text)
    if not pictures and not any(shown for _, shown in BLOCK.findall(text)):
        return
    with tempfile.TemporaryDirectory() as folder:
        outputs = iter(run_page(text, Path(folder)))
        for name in pictures:
            with Image.open(Path(folder, name)) as image:
                small = image.convert("RGB").quantize(COLOURS, Image.Quantize.MAXCOVERAGE)
            small.save(DOCS / "pictures" / name, optimize=True)

    def with_output(block: re.Match[str]) -> str:
        output = next(outputs)
        return f"```python\n{block[1]}```\n\n```text\n{output}```\n" if block[2] else block[0]

    page.write_text(BLOCK.sub(with_output, text), "utf-8")


if __name__ == "__main__":
    for page in map(Path, sys.argv[1:] or sorted(DOCS.glob("*.md"))):
        refresh(page)
