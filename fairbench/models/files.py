"""Loading a saved model, without running code from its file unless that is allowed."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from fairbench.core.errors import InputError, listing
from fairbench.core.messages import Message, Parameter
from fairbench.core.paths import user_path
from fairbench.core.run import long_call
from fairbench.core.settings import checked
from fairbench.models.backends.onnx_graph import load_onnx
from fairbench.models.booster_files import booster_loader
from fairbench.models.provenance import loaded_from

_SUFFIXES = (".skops", ".onnx", ".joblib", ".pkl", ".pickle", ".pt", ".pth")
_BOOSTERS = (".json", ".ubj", ".txt", ".lgb", ".model")  # of which most hold no model
_TRUST = Message(
    "If you made the file or trust whoever did, allow that with ", Parameter("trust", "True"), "."
)


@long_call("loading")
@checked
def load_model(path: str | os.PathLike[str], *, trust: bool = False) -> Any:
    """Load a model from a file that runs no code; with `trust`, also from one that does.

    Args:
        path: a .skops or .onnx file, XGBoost's .json or .ubj, or LightGBM's text file. With
            `trust`, also torch's .pt or .pth; anything else is a pickle or joblib file.
        trust: allow the file to run any code. A skops file needs it only for types that skops
            does not vouch for.

    Returns:
        The model as it was saved; from XGBoost's or LightGBM's file, a `Booster`.

    Example:
        >>> import tempfile, joblib, fairbench as fb
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     (path,) = joblib.dump(fb.train(fb.load("ricci"), "dt"), f"{folder}/tree.joblib")
        ...     fb.load_model(path, trust=True)[-1]
        DecisionTreeClassifier(max_depth=10, random_state=0)
    """
    file = user_path(path)
    if not file.is_file():
        raise InputError(f"There is no model file {path}. Check the path and the working folder.")
    try:
        return loaded_from(file, _read(file, trust))
    except InputError:
        raise
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"{file.name} needs code that is not here: {error}. Install the packages that it was "
            "saved with, and keep your own classes and functions in a file that Python can import."
        ) from error
    except Exception as error:  # a damaged pickle can raise anything
        cause = str(error).partition("\n")[0][:200]
        raise InputError(
            f"{file.name} could not be read as a model ({type(error).__name__}: {cause}). "
            "Save the fitted model again."
        ) from error


def is_model_file(file: Path) -> bool:
    """Whether a file is worth offering to `load_model`."""
    if (suffix := file.suffix.lower()) in _BOOSTERS:
        with suppress(OSError):
            return booster_loader(file) is not None
    return suffix in _SUFFIXES


def _read(file: Path, trust: bool) -> Any:
    suffix = file.suffix.lower()
    if suffix == ".onnx":
        return load_onnx(file)
    if load := booster_loader(file):
        return load(file)
    if suffix in (".json", ".ubj", ".txt"):
        raise InputError(
            f"{file.name} is no model of XGBoost or LightGBM. Save one with its save_model; "
            "what dump_model writes cannot be loaded."
        )
    if suffix == ".skops":
        return _from_skops(file, trust)
    if not trust:
        raise InputError(
            f"{file.name} is not a .skops file, and opening a pickle, joblib or torch file "
            "runs whatever code is in it. ",
            _TRUST,
            " Otherwise ask for a .skops file.",
        )
    if suffix in (".pt", ".pth"):
        import torch

        return torch.load(file, map_location="cpu", weights_only=False)
    import joblib

    return joblib.load(file)


def _from_skops(file: Path, trust: bool) -> Any:
    from skops import io

    unknown = io.get_untrusted_types(file=file)
    untrusted = [name for name in unknown if name != "numpy.dtype"]  # which every imputer holds
    if untrusted and not trust:
        raise InputError(
            f"{file.name} holds types that skops does not vouch for: {listing(untrusted)}. ", _TRUST
        )
    return io.load(file, trusted=unknown)
