"""Your own pictures, as arrays."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .common import Array, library

# Pictures that Pillow needs a plugin for. Passing over them would quietly lose a phone's photos.
_PLUGIN_SUFFIXES = {".heic", ".heif", ".avif", ".jxl"}
_PARTS = {"train", "training", "test", "testing", "val", "valid", "validation"}


def image_folder(
    path: str | os.PathLike[str], size: int | tuple[int, int], *, progress: bool = True
) -> tuple[Array, Array, list[str]]:
    """Read a folder with one subfolder a class: `x, y, classes = image_folder("pets", 32)`.

    x is `(n, 3, height, width)`, each picture as `load_image` gives it. y is int64 `(n,)`, an index into
    `classes`, the subfolders' sorted names. Hidden files and files that are not pictures are passed over.
    """
    from tqdm import tqdm

    root = Path(path).expanduser()
    classes = sorted(child.name for child in _children(root) if child.is_dir())
    if not classes:
        raise ValueError(f"{root} has no subfolders. Give each class its own, such as {root / 'cat'}.")
    if len(classes) > 1 and {name.lower() for name in classes} <= _PARTS:
        raise ValueError(
            f"The subfolders of {root}, {classes}, are parts of a data set, not classes. "
            f"Pass one of them, such as {root / classes[0]}."
        )
    by_class = [_pictures(root / name) for name in classes]
    paths = [path for pictures in by_class for path in pictures]
    x = np.empty((len(paths), 3, *_height_and_width(size)), dtype=np.float32)
    with tqdm(paths, desc="Reading images", unit="image", leave=False, disable=not progress) as bar:
        for row, picture in enumerate(bar):
            x[row] = load_image(picture, size)
    y = np.repeat(np.arange(len(classes), dtype=np.int64), [len(pictures) for pictures in by_class])
    return x, y, classes


def load_image(path: str | os.PathLike[str], size: int | tuple[int, int]) -> Array:
    """One picture as float32 RGB, `(3, height, width)`, from 0 to 1.

    It is turned upright, laid on white where it is transparent, and stretched to `size`: a side, or
    `(height, width)`. To predict, add the batch axis: `load_image(path, size)[None]`.
    """
    pillow = library("PIL.Image")
    height, width = _height_and_width(size)
    with Path(path).expanduser().open("rb") as file:
        try:
            image = pillow.open(file)
            image.draft(None, (2 * max(height, width),) * 2)  # a JPEG decodes much faster at a reduced size
            return _pixels(image, (width, height))
        except (OSError, ValueError, SyntaxError, pillow.DecompressionBombError) as error:
            raise ValueError(
                f"Cannot read the image {path}: {error}. Remove it, or save it again as PNG or JPEG."
            ) from error


def _pixels(image: Any, size: tuple[int, int]) -> Array:
    pillow = library("PIL.Image")
    deep = re.search(r";16[BLN]|, 65535\)\)", str(image.tile))  # how it is stored, known until it is decoded
    image = library("PIL.ImageOps").exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # deep greys stay floats: convert() would leave 256 levels
        white, levels = 1 if image.mode == "F" else 65535, np.asarray(image, np.float32)
        if not 0 <= levels.min() <= levels.max() <= white:
            raise ValueError(f"its grey levels are not between 0 and {white}")
        grey = np.where(levels == image.info.get("transparency"), 1, levels / white)
        return np.stack([pillow.fromarray(grey).resize(size, pillow.Resampling.BILINEAR)] * 3)
    if deep and np.max(image.convert("RGB")) < 16:
        raise ValueError(
            "Pillow keeps the top 8 bits of 16-bit colour, and this picture is too dark to show in them. "
            "It needs brightening, or 16-bit grey"
        )
    if image.has_transparency_data:
        image = pillow.alpha_composite(pillow.new("RGBA", image.size, "white"), image.convert("RGBA"))
    pixels = np.asarray(image.convert("RGB").resize(size, pillow.Resampling.BILINEAR))
    return pixels.transpose(2, 0, 1).astype(np.float32, order="C") / np.float32(255)


def _pictures(folder: Path) -> list[Path]:
    pillow = library("PIL.Image")
    # Pillow also registers PDF, HDF5 and video, which have no image/ type.
    suffixes = _PLUGIN_SUFFIXES | {
        suffix
        for suffix, kind in pillow.registered_extensions().items()
        if kind in pillow.OPEN and pillow.MIME.get(kind, "").startswith("image/")
    }
    above = {*folder.parent.resolve().parents, folder.parent.resolve()}
    pictures = sorted(path for path in _files(folder, above) if path.suffix.lower() in suffixes)
    if not pictures:
        raise ValueError(f"The class folder {folder} holds no images. Add some, or move the folder away.")
    return pictures


def _files(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Every file below `folder`. Links are followed, but not to a folder in `seen`, so none is read twice."""
    if folder.resolve() not in seen:
        seen.add(folder.resolve())
        for child in _children(folder):
            yield from _files(child, seen) if child.is_dir() else [child]


def _children(folder: Path) -> list[Path]:
    hidden = (".", "__MACOSX", "__pycache__")
    children = sorted(child for child in folder.iterdir() if not child.name.startswith(hidden))
    if broken := [child for child in children if not child.exists()]:
        raise ValueError(f"{broken[0]} is a link that leads nowhere. Mend it or remove it.")
    return children


def _height_and_width(size: int | tuple[int, int]) -> tuple[int, int]:
    sides = np.ravel(size)
    if sides.size not in (1, 2) or sides.dtype.kind not in "iu" or sides.min() < 1:
        raise ValueError(f"size is a number of pixels, such as 32, or (height, width), not {size!r}.")
    return int(sides[0]), int(sides[-1])
