"""From DOT text to a picture, with the Graphviz library that comes inside pygraphviz."""

import html
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path

MOST_EDGES_IN_PROCESS = 100
DPI = 144
MAX_PIXELS = 16_000  # on a side; Graphviz's bitmaps end at 32,767

_LINUX_LIBRARIES = "libglib2.0-0 libexpat1 libx11-6 libxext6 libxrender1"  # which its wheel leaves out

_FONTS = """<fontconfig>
  <include ignore_missing="yes">/etc/fonts/fonts.conf</include>
  <dir>/System/Library/Fonts</dir> <dir>WINDOWSFONTDIR</dir> <dir>{spare}</dir>
  <cachedir prefix="xdg">fontconfig</cachedir>
  <alias binding="same"><family>Arial</family><accept>
    <family>Liberation Sans</family> <family>DejaVu Sans</family>
  </accept></alias>
  <match target="font"><edit name="hinting"><bool>false</bool></edit></match>
  <config><rescan><int>0</int></rescan></config>
</fontconfig>"""

_lock = threading.Lock()  # Graphviz keeps its parser's state in globals


def render(source: str, format: str) -> bytes:
    """The picture that `source` describes, as "svg", "png" or "pdf"."""
    _require_graphviz()
    if source.count(" -> ") <= MOST_EDGES_IN_PROCESS:
        return _render_here(source, format)
    # On a large graph Graphviz may take long, deaf to Ctrl-C, or abort, and take the user's work with it.
    command = [sys.executable, "-P", __file__, format]
    child = subprocess.run(command, input=source.encode(), capture_output=True)
    if child.returncode:
        raise RuntimeError(
            "Graphviz could not lay this drawing out. Try a smaller max_nodes, or the other direction. "
            f"It said: {child.stderr.decode(errors='replace').strip()[-300:]}"
        )
    return child.stdout


def _require_graphviz() -> None:
    try:
        import pygraphviz  # noqa: F401
    except ImportError as error:
        if isinstance(error, ModuleNotFoundError) or sys.platform != "linux":
            fix = "Run pip install pygraphviz. On Windows on ARM, first switch to the x64 build of Python."
        else:
            fix = f"It needs some system libraries. On Debian or Ubuntu, run: apt install {_LINUX_LIBRARIES}"
        raise ImportError(
            f"Pictures are laid out by pygraphviz, which did not load ({error}). {fix}\n"
            'Without it, .save("graph.dot") still writes the drawing as text for any Graphviz viewer.'
        ) from error


def _render_here(source: str, format: str) -> bytes:
    with _lock:
        _load_fonts()
        return _render(source, format)


def _render(source: str, format: str) -> bytes:
    import pygraphviz

    graph = pygraphviz.AGraph(string=source)
    if format == "png":
        for name, default in (("dpi", DPI), ("size", MAX_PIXELS / DPI)):
            graph.graph_attr[name] = graph.graph_attr.get(name) or default
    return bytes(graph.draw(format=format, prog="dot"))


@cache
def _load_fonts() -> None:
    """Graphviz reads its list of fonts once, when it first measures text. Add Matplotlib's to the list.

    Without them, a machine that has no fonts of its own would draw every letter as an empty box.
    """
    matplotlib = find_spec("matplotlib")
    assert matplotlib and matplotlib.origin
    spare = Path(matplotlib.origin).parent / "mpl-data" / "fonts" / "ttf"
    with tempfile.TemporaryDirectory() as folder, _without_stderr():
        fonts = Path(folder, "with-spares.conf")
        fonts.write_text(_FONTS.format(spare=html.escape(str(spare))), "utf-8")
        ours = os.environ.setdefault("FONTCONFIG_FILE", str(fonts)) == str(fonts)
        try:
            _render("digraph { a }", "png")
        finally:
            if ours:
                del os.environ["FONTCONFIG_FILE"]


@contextmanager
def _without_stderr() -> Iterator[None]:
    """The bundled font library complains, from C, about system settings that are newer than it is."""
    with open(os.devnull, "w") as nowhere:
        stderr = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


if __name__ == "__main__":
    sys.stdout.buffer.write(_render_here(sys.stdin.buffer.read().decode(), sys.argv[1]))
