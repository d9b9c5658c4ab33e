"""One HTML file that needs no network, put together from the parts in page/."""

import base64
import html
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from ..engine import NDArray

_IMPORT = re.compile(r'^import {[^}]*} from "\./(.*)";\n', re.MULTILINE)


def page(kind: str, title: str, data: Any) -> str:
    """The page made of `kind`.html, .css and .js, whose script finds `data` in it."""
    parts = {
        "title": title,
        "style": _read("page.css") + _read(f"{kind}.css"),
        "body": _read(f"{kind}.html"),
        "script": _script(f"{kind}.js", set()),
        "data": json.dumps(data, separators=(",", ":"), allow_nan=False, default=packed),
    }
    # A label may hold "</script>" or "<!--". The other tags of an SVG need no escaping.
    parts["data"] = re.sub("<(?=/?script|!)", r"\\u003c", parts["data"], flags=re.IGNORECASE)
    # One pass, so that a label which looks like a placeholder stays as it is.
    return re.sub(r"{{(\w+)}}", lambda slot: parts[slot[1]], _read("page.html"))


def _read(name: str) -> str:
    return (files(__package__) / "page" / name).read_text("utf-8")


def _script(name: str, included: set[str]) -> str:
    """A module after those that it imports. One file has nothing to import from, so they share one scope."""
    if name in included:
        return ""
    included.add(name)
    source = _read(name)
    imported = [_script(other, included) for other in _IMPORT.findall(source)]
    return "".join([*imported, _IMPORT.sub("", source).replace("\nexport ", "\n")])


def packed(array: NDArray) -> dict[str, Any]:
    """An array of uint8, float32 or float64, as numbers.js unpacks it."""
    kind = array.dtype.str[1:]
    data = base64.b64encode(np.asarray(array, f"<{kind}").tobytes()).decode()
    return {"shape": array.shape, "type": kind, "data": data}


def destination(path: str | os.PathLike[str], formats: Sequence[str]) -> tuple[Path, str]:
    """Where to save, and in which of `formats`."""
    path = Path(path).expanduser()
    format = path.suffix[1:].lower()
    if format not in formats:
        raise ValueError(
            f"Cannot tell which format to save {path.name!r} in. "
            f"End the name with one of {', '.join('.' + known for known in formats)}."
        )
    if not path.parent.is_dir():
        raise FileNotFoundError(
            f"Cannot save {path.name!r}: there is no folder {str(path.parent)!r}. Create it first."
        )
    return path, format


@dataclass(frozen=True, repr=False)
class Embedded:
    """A page in a frame of its own, where its keys and styles cannot disturb the notebook's."""

    page: str
    height: int
    title: str

    def _repr_html_(self) -> str:
        return (
            f'<iframe sandbox="allow-scripts" title="{self.title}" srcdoc="{html.escape(self.page)}" '
            f'style="width: 100%; height: {self.height:d}px; border: 1px solid #d0d5dd"></iframe>'
        )
