"""Loading a model from the Hugging Face hub or a folder. It needs the `text` extra."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fairbench.core.errors import InputError, show
from fairbench.core.paths import user_path
from fairbench.core.run import report


@contextmanager
def loading(name: str, advice: str = "") -> Iterator[Any]:
    """The transformers package, for a block whose failure means that `name` is no model."""
    try:
        import transformers
    except ImportError:
        raise InputError(
            "Pretrained models need transformers: pip install 'fairbench-workbench[text]'."
        ) from None
    try:
        yield transformers
    except (OSError, ValueError) as error:
        raise InputError(
            f"The model {show(str(name))} could not be loaded: {str(error).splitlines()[0]} "
            "Name a model on the Hugging Face hub, or a folder that holds one.",
            advice,
        ) from error


def _is_of_concern(record: logging.LogRecord) -> bool:
    """Every T5 of version 1.1 loads rightly, and with advice to its authors."""
    return "so we will NOT tie them" not in record.getMessage()


def loaded(name: str, kind: str, device: str) -> tuple[Any, Any]:
    """A tokenizer, and a model of one of transformers' Auto classes. None of its own code runs."""
    import torch

    from fairbench.models.torch_setup import torch_device

    place, source = torch_device(device), user_path(name).as_posix()
    report("loading")
    logging.getLogger("transformers.modeling_utils").addFilter(_is_of_concern)
    with loading(name) as transformers, torch.random.fork_rng(devices=[]):
        model = getattr(transformers, kind).from_pretrained(source, trust_remote_code=False)
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    return tokenizer, model.to(place).eval()
