"""Saving and loading models as safetensors files, which hold no code and which PyTorch opens.

The model's arrays lie under its `state_dict` keys, and the optimizer's under "optimizer/<parameter>/<name>".
Everything else is one JSON object in the file's header. docs/checkpoints.md describes the format.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .engine import NDArray, Snapshot, Value, peek, random
from .nn import Module
from .nn.state import Mismatch
from .optim import Optimizer

VERSION = 2  # version 1 had no checksum
_HEADER_KEY = "tinygrad_edu"
_OPTIMIZER = "optimizer/"
_BLANK = "0" * 64  # stands in for the checksum while it is computed
_OUR_ENTRY = re.compile(r'{"sha256": "\w{64}", "version": \d+, "metadata": ')
_DTYPES = {"BOOL": "?"} | {f"{kind}{8 * n}": f"<{kind.lower()}{n}" for kind in "FIU" for n in (1, 2, 4, 8)}
FilePath = str | os.PathLike[str]


def save(path: FilePath, model: Module, optimizer: Optimizer | None = None, metadata: Any = None) -> None:
    """Write `model` to `path`, with any JSON value as `metadata`. If it fails, an older file stays.

    With `optimizer`, the file holds all that resuming needs: its state, its schedules' positions, and the
    random state behind dropout and shuffling.
    """
    from safetensors.numpy import save as serialized

    _check_arguments("save", path, model, optimizer)
    arrays = model.state_dict()
    if taken := [key for key in arrays if key.startswith(_OPTIMIZER) or key == "__metadata__"]:
        raise ValueError(f"The key {taken[0]!r} is reserved in a checkpoint. Rename that part of the model.")
    if wide := [key for key, array in arrays.items() if array.dtype.itemsize > 8]:
        raise TypeError(
            f"{wide[0]!r} is a longdouble array, and safetensors holds nothing wider than float64. "
            "Call model.astype(np.float64) before saving."
        )
    header = {"sha256": _BLANK, "version": VERSION, "metadata": _as_json(metadata, "metadata")}
    if optimizer is not None:
        state = optimizer.state_dict()
        for number, buffers in state.pop("state").items():
            arrays |= {f"{_OPTIMIZER}{number}/{name}": array for name, array in buffers.items()}
        header["optimizer"] = _as_json(state, "optimizer") | _identity(optimizer, model)
        header["random"] = random.get_state()
    # safetensors writes an array's memory as it lies, which would scramble a transposed one.
    arrays = {key: np.asarray(array, order="C") for key, array in arrays.items()}
    content = serialized(arrays, {_HEADER_KEY: json.dumps(header)})
    _replace(Path(path), content.replace(_BLANK.encode(), hashlib.sha256(content).hexdigest().encode(), 1))


def load(
    path: FilePath, model: Module, optimizer: Optimizer | None = None, *, strict: bool = True
) -> Mismatch:
    """Fill `model` from a file written by `save`, or from PyTorch's safetensors file of the same model.

    With `optimizer`, also restore it and the random state, to resume training. If anything in the file
    does not fit, nothing changes. With `strict=False`, keys that only the model or only the file has are
    passed over, and returned.
    """
    _check_arguments("load", path, model, optimizer)
    with _opened(path) as (tensors, header):
        weights = _weights(model, tensors)
        if optimizer is None:
            return model.load_state_dict(weights, strict)
        state = _optimizer_state(header, tensors, _identity(optimizer, model))
        before = Snapshot(model.state_values().values())
        before.keep_draws()
        try:  # each of the three checks before it changes anything; this makes them one step
            random.set_state(header["random"])
            mismatch = model.load_state_dict(weights, strict)
            optimizer.load_state_dict(state)
        except BaseException:
            before.restore()
            raise
        return mismatch


def load_metadata(path: FilePath) -> Any:
    """The `metadata` given to `save`, or `None`. It needs no model, so it can tell which one to build."""
    with _opened(path) as (_, header):
        return header.get("metadata")


def _check_arguments(function: str, path: Any, model: Any, optimizer: Any) -> None:
    peek(f"tg.{function}")
    is_path = isinstance(path, str | os.PathLike)
    if not (is_path and isinstance(model, Module) and isinstance(optimizer, Optimizer | None)):
        given = ", ".join(type(x).__name__ for x in (path, model, optimizer) if x is not None)
        more = ", metadata={...}" if function == "save" and isinstance(optimizer, dict) else ""
        raise TypeError(
            f"tg.{function} takes a path, an nn.Module and perhaps an optimizer, but got: {given}. "
            f'Write tg.{function}("model.safetensors", model{more}), with the model itself.'
        )


def _identity(optimizer: Optimizer, model: Module) -> dict[str, Any]:
    """Which rule, on which parameters. Its state goes by position, so a changed order must not pass."""
    names = {value: key for key, value in reversed(model.state_values().items())}
    params = [p for group in optimizer.param_groups for p in group.params]
    if strangers := [p for p in params if p not in names]:
        raise ValueError(
            f"The optimizer trains a parameter of shape {strangers[0].shape} that is not in this model. "
            "Make it from this model's parameters, or keep that parameter in an attribute of the model."
        )
    return {"class": type(optimizer).__name__, "parameters": [names[p] for p in params]}


# Writing


def _as_json(x: Any, where: str) -> Any:
    """`x` in JSON's types. What would come back as something else is refused."""
    if isinstance(x, np.ndarray | np.generic | Value):
        x = x.tolist()
    if isinstance(x, np.longdouble):  # which tolist() leaves as it is
        return float(x)
    if isinstance(x, dict):
        if odd := [key for key in x if not isinstance(key, str)]:
            raise TypeError(
                f"JSON keys are strings, but {where} has the key {odd[0]!r}. Use str(key), or a list."
            )
        return {key: _as_json(item, f"{where}[{key!r}]") for key, item in x.items()}
    if isinstance(x, list | tuple):
        return [_as_json(item, f"{where}[{i}]") for i, item in enumerate(x)]
    if not isinstance(x, str | int | float | None):
        raise TypeError(
            f"{where} is a {type(x).__name__}, which JSON cannot hold. Use numbers, strings, lists and dicts."
        )
    return x


def _replace(path: Path, content: bytes) -> None:
    """Write a new file beside `path`, then rename it. A rename either happens or does not."""
    target = path.expanduser().resolve()  # a link keeps pointing at the checkpoint
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"Cannot save {path}: the folder {target.parent} does not exist. Create it first."
        )
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        error = IsADirectoryError if target.is_dir() else PermissionError
        raise error(f"Cannot save {path}: it exists and is not a writable file. Choose another name.")
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(4).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, f"{error.strerror or error}, so nothing was saved", str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


# Reading


@contextmanager
def _opened(path: FilePath) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """The file's tensors and our part of its header. What is then found wrong gets the file's name."""
    from safetensors import SafetensorError, deserialize

    content = Path(path).expanduser().read_bytes()
    try:
        tensors = deserialize(content)  # type: ignore[no-untyped-call]
        yield dict(sorted(tensors)), _checked_header(content)
    except SafetensorError as error:
        advice = (
            "If torch.save wrote it, use safetensors.torch.save_model instead: pickles are never loaded."
            if content.startswith(b"PK\x03\x04")
            else "It may have been cut off or damaged, or be another kind of file."
        )
        raise ValueError(
            f"Cannot load {path}: it is not a whole safetensors file ({error}). {advice}"
        ) from error
    except (KeyError, TypeError, AttributeError, json.JSONDecodeError) as error:
        raise ValueError(f"Cannot load {path}: its header is damaged ({error!r}).") from error
    except ValueError as error:
        raise ValueError(f"Cannot load {path}. {error}") from error


def _checked_header(content: bytes) -> dict[str, Any]:
    """Our part of the header, once the checksum has vouched for every byte of the file."""
    end = 8 + int.from_bytes(content[:8], "little")
    entries = json.loads(content[8:end]).get("__metadata__") or {}
    # Our entry is also known by how it starts, so that damage to its key cannot pass for a PyTorch file.
    ours = [text for key, text in entries.items() if key == _HEADER_KEY or _OUR_ENTRY.match(text)]
    if not ours:
        return {}
    header: dict[str, Any] = json.loads(ours[0])
    version, checksum = header["version"], header.get("sha256", "")
    if checksum or version == VERSION:
        blanked = content.replace(checksum.encode(), _BLANK.encode(), 1)
        if hashlib.sha256(blanked).hexdigest() != checksum:
            raise ValueError(
                f"It is damaged, or was edited: it does not match the checksum of format version {VERSION}. "
                "Use another copy."
            )
    if version not in (1, VERSION):
        raise ValueError(
            f"It has format version {version}, but {VERSION} is the latest known. Update tinygrad_edu."
        )
    return header


def _array(key: str, tensor: dict[str, Any]) -> NDArray:
    dtype = tensor["dtype"]
    if dtype == "BF16":  # the upper half of a float32
        bits = np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16
        return bits.view(np.float32).reshape(tensor["shape"])
    if dtype not in _DTYPES:
        raise ValueError(f"{key!r} is of type {dtype}, which is not supported. Convert the model to float32.")
    return np.frombuffer(tensor["data"], _DTYPES[dtype]).reshape(tensor["shape"])


def _weights(model: Module, tensors: dict[str, Any]) -> dict[str, Any]:
    """The file's state dict. What the model has no key for is only named, so its type does not matter."""
    values = model.state_values()
    weights = {key: _array(key, tensor) for key, tensor in tensors.items() if key in values}
    # PyTorch's files hold tied weights under only one of their keys.
    stored = {values[key]: array for key, array in weights.items()}
    tied = {key: stored[value] for key, value in values.items() if value in stored}
    return dict.fromkeys(key for key in tensors if not key.startswith(_OPTIMIZER)) | tied | weights


def _optimizer_state(header: dict[str, Any], tensors: dict[str, Any], expected: dict[str, Any]) -> Any:
    if "optimizer" not in header:
        raise ValueError(
            "It was saved without an optimizer. Use tg.load(path, model) to start from its weights."
        )
    saved = header["optimizer"]
    for what, ours in expected.items():
        if saved[what] != ours:
            raise ValueError(
                f"The optimizer's {what} must be as saved, {saved[what]!r:.300}, not {ours!r:.300}. "
                "For the weights alone, use tg.load(path, model)."
            )
    state: dict[int, dict[str, NDArray]] = {}
    for key, tensor in tensors.items():
        if key.startswith(_OPTIMIZER):
            _, number, name = key.split("/", 2)
            state.setdefault(int(number), {})[name] = _array(key, tensor)
    return saved | {"state": state}
