"""Word vectors and a language model from Hugging Face. They need the `text` extra."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from fairbench.core.errors import InputError, show
from fairbench.models.hub import loaded
from fairbench.text.vectors import Vectors

_WORDS_A_BATCH, _TEXTS_A_BATCH = 512, 32
_MOST_TOKENS = 64


@torch.no_grad()
def embed(words: Sequence[str], name: str, device: str) -> Vectors:
    """Each word's mean hidden state, when an encoder reads the word alone."""
    tokenizer, model = loaded(name, "AutoModel", device)
    tokens = tokenizer(list(words), truncation=True, max_length=_MOST_TOKENS)["input_ids"]
    lengths = np.array([len(ids) for ids in tokens])
    matrix = np.zeros((len(words), model.config.hidden_size), np.float32)
    for length in np.unique(lengths[lengths > 0]):
        alike = np.flatnonzero(lengths == length)
        for rows in np.array_split(alike, -(-len(alike) // _WORDS_A_BATCH)):
            states = model(torch.tensor([tokens[row] for row in rows], device=model.device))
            matrix[rows] = states.last_hidden_state.mean(dim=1).float().cpu().numpy()
    return Vectors(words, matrix - matrix.mean(axis=0))


class CausalModel:
    """A left-to-right language model, such as GPT-2."""

    reach = 5  # the words on either side of a change that it is shown

    def __init__(self, name: str, device: str) -> None:
        self.name = str(name)
        self._tokenizer, self._model = loaded(name, "AutoModelForCausalLM", device)
        starts = self._tokenizer.bos_token_id, self._tokenizer.eos_token_id
        if starts == (None, None):
            raise InputError(
                f"{show(self.name)} is no left-to-right language model. "
                "Name one such as 'distilbert/distilgpt2'."
            )
        self._start = next(token for token in starts if token is not None)

    @torch.no_grad()
    def losses(self, texts: Sequence[str]) -> NDArray[np.float64]:
        """Each text's negative log probability, in nats."""
        tokens = self._tokenizer(
            list(texts), add_special_tokens=False, truncation=True, max_length=_MOST_TOKENS
        )["input_ids"]
        losses, order = np.zeros(len(texts)), np.argsort([len(ids) for ids in tokens])
        for rows in np.array_split(order, -(-len(order) // _TEXTS_A_BATCH)):
            sequences = [torch.tensor([self._start, *tokens[row], -100]) for row in rows]
            wanted = torch.nn.utils.rnn.pad_sequence(
                sequences, batch_first=True, padding_value=-100
            )
            wanted = wanted.to(self._model.device)
            logits = self._model(wanted[:, :-1].clamp(min=0), use_cache=False).logits.float()
            each = torch.nn.functional.cross_entropy(
                logits.flatten(0, 1), wanted[:, 1:].flatten(), reduction="none"
            )
            losses[rows] = each.view(len(rows), -1).sum(dim=1).cpu().numpy()
        return losses
