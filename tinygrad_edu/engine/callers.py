"""Finding the user's own line among the calls under way, so that a message can point at it."""

import os
import sys
import warnings
from types import FrameType

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LIBRARY_FOLDERS = (PACKAGE_FOLDER, os.path.dirname(os.__file__) + os.sep, "<frozen ", "<tinygrad_edu")
_warned: set[tuple[str, int, str]] = set()


def is_library_file(file: str) -> bool:
    """Whether `file` is ours, Python's or an installed package's, which Debian puts in dist-packages."""
    return file.startswith(_LIBRARY_FOLDERS) or "site-packages" in file or "dist-packages" in file


def user_line(frame: FrameType | None = None) -> tuple[str, int]:
    """The file and line of the innermost call that is the user's own, not a library's."""
    frame = frame or sys._getframe()
    while frame.f_back and is_library_file(frame.f_code.co_filename):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def warn_once(message: str) -> None:
    """Warn at the user's line, the first time that line earns this message."""
    file, line = user_line()
    if (file, line, message) not in _warned:
        _warned.add((file, line, message))
        warnings.warn_explicit(message, UserWarning, file, line)
