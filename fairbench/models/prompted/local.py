"""A causal or sequence-to-sequence model of transformers, asked for its answers' probabilities."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fairbench.core.errors import InputError, show
from fairbench.core.messages import Message, Parameter
from fairbench.core.paths import user_path
from fairbench.models.answers import Floats
from fairbench.models.hub import loaded, loading
from fairbench.models.prompted.replies import Messages, Reply

Tokens = tuple[int, ...]

_MOST_LOGITS = 32  # steps; the logits of a longer reply would take too much memory
_OR_REMOTE = Message(" For a model behind an endpoint, pass ", Parameter("base_url"), ".")


class Local:
    """Loads the weights only when a prompt is not in the cache.

    Args:
        model: a name on the hub, a folder, or a pipeline.
    """

    def __init__(self, model: Any, answers: Sequence[str], max_tokens: int, device: str) -> None:
        self._source, self._answers = model, answers
        self._max_tokens, self._device = max_tokens, device

    @cached_property
    def identity(self) -> Any:
        """What its replies depend on, beside the prompt; None if that cannot be told."""
        if not isinstance(self._source, str):
            return None
        settings = [self._answers, self._max_tokens, self._device]
        if not (folder := user_path(self._source)).is_dir():
            with loading(self._source, _OR_REMOTE) as transformers:  # named after the commit
                found = transformers.utils.cached_file(self._source, "config.json")
                return [settings, self._source, Path(found).parent.name]
        files = sorted(filter(Path.is_file, folder.resolve().iterdir()))
        return [settings, *([str(f), f.stat().st_size, f.stat().st_mtime_ns] for f in files)]

    def ask(self, prompts: Sequence[Messages], keep: Callable[[int, Reply], None]) -> None:
        """Hand each reply to `keep`. It is written out, since a "No" may go on to refuse."""
        tokenizer, encoded = self._parts[0], [self._encoded(messages) for messages in prompts]
        for rows in _of_like_length(encoded):
            batch = [encoded[row] for row in rows]
            tokens, logits = self._generate(batch, self._max_tokens)
            texts = tokenizer.batch_decode(tokens, skip_special_tokens=True)
            chances, ends = self._chances(batch, logits).tolist(), tokens[:, -1].tolist()
            for row, text, each, end in zip(rows, texts, chances, ends, strict=True):
                keep(row, Reply(text, each, cut=end not in tokenizer.all_special_ids))

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        """The tokenizer and the network."""
        if not isinstance(self._source, str):
            return self._source.tokenizer, self._source.model.eval()
        with loading(self._source) as transformers:
            config = transformers.AutoConfig.from_pretrained(
                str(user_path(self._source)), trust_remote_code=False
            )
        names = config.architectures or ["ForCausalLM"]
        if not any(n.endswith(("CausalLM", "LMHeadModel", "ConditionalGeneration")) for n in names):
            raise InputError(
                f"{show(self._source)} is a {names[0]}, which writes no text. Name a model that "
                "follows instructions; a classifier needs no prompt, only transformers.pipeline."
            )
        kind = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
        tokenizer, network = loaded(self._source, kind, self._device)
        # In half precision a processor is slow, and a probability moves with the batch.
        return tokenizer, network.float() if network.device.type == "cpu" else network

    def _encoded(self, messages: Messages) -> list[int]:
        tokenizer, network = self._parts
        for special in tokenizer.all_special_tokens:  # in a user's text they are only text
            apart = f"{special[:1]} {special[1:]}"
            messages = [m | {"content": m["content"].replace(special, apart)} for m in messages]
        if templated := bool(tokenizer.chat_template):
            text = tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
            )
        else:
            text = "\n\n".join(message["content"] for message in messages)
        tokens = tokenizer(text, add_special_tokens=not templated, verbose=False)["input_ids"]
        most = getattr(network.config, "max_position_embeddings", None)
        if most and len(tokens) + self._max_tokens > most:
            raise InputError(
                f"A prompt has {len(tokens):,} tokens, and the model takes {most:,} with its "
                "reply. Shorten the texts, or name a model that takes more."
            )
        return list(tokens)

    @cached_property
    def _spellings(self) -> dict[Tokens, int]:
        """The ways to write each answer, in another case or after a space, with its position."""
        tokenizer, spellings = self._parts[0], dict[Tokens, int]()
        for position, answer in enumerate(self._answers):
            cases = [answer, answer.lower(), answer.capitalize(), answer.upper()]
            written = [space + case for case in cases for space in ("", " ")]
            ways = tokenizer(written, add_special_tokens=False)["input_ids"]
            if tokenizer.unk_token_id in ways[0] or tuple(ways[0]) in spellings:
                raise InputError(
                    f"The model cannot write {show(answer)}. Choose other ", Parameter("answers")
                )
            # Each spelling of several tokens takes a pass, so the far-fetched ones are left out.
            for way in ways:
                if len(way) <= max(map(len, ways[:2])) and (len(way) == 1 or way in ways[:4]):
                    spellings.setdefault(tuple(way), position)
        return spellings

    def _chances(self, prompts: list[list[int]], written: Any) -> Floats:
        """The probability that each reply begins with each answer.

        The logits of the `written` replies, unless None, spare a pass for answers of one token.
        """
        spelled: dict[Tokens, Floats] = {}
        for path in sorted(self._spellings, key=len, reverse=True):
            if path not in spelled:
                is_known = len(path) == 1 and written is not None
                logits = written if is_known else self._generate(prompts, len(path), path)[1]
                steps = logits[:, : len(path)].log_softmax(dim=2)
                for way in self._spellings:
                    if way[:-1] == path[: len(way) - 1]:
                        logs = steps[:, range(len(way)), way].sum(dim=1)
                        spelled[way] = logs.double().exp().cpu().numpy()
        chances = np.zeros((len(prompts), len(self._answers)))
        for way, position in self._spellings.items():
            chances[:, position] += spelled[way]
            starts = [way[:end] for end in range(1, len(way)) if way[:end] in spelled]
            if starts:  # a reply of "10" is not one of "1"
                chances[:, self._spellings[starts[-1]]] -= spelled[way]
        return chances.clip(0, 1)

    def _generate(self, prompts: list[list[int]], steps: int, path: Tokens = ()) -> tuple[Any, Any]:
        """The likeliest next tokens, or those of `path`; and each step's logits, or None."""
        import torch

        tokenizer, network = self._parts
        pad, width = tokenizer.pad_token_id or tokenizer.eos_token_id or 0, max(map(len, prompts))
        tokens = [[pad] * (width - len(prompt)) + prompt for prompt in prompts]
        mask = [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts]
        start = 1 if network.config.is_encoder_decoder else width
        output = network.generate(
            torch.tensor(tokens, device=network.device),
            attention_mask=torch.tensor(mask, device=network.device),
            max_new_tokens=steps,
            do_sample=False,
            num_beams=1,
            pad_token_id=pad,
            prefix_allowed_tokens_fn=(lambda _, ids: [path[len(ids) - start]]) if path else None,
            output_logits=bool(path) or steps <= _MOST_LOGITS,
            return_dict_in_generate=True,
        )
        logits = torch.stack(output.logits, dim=1).float() if output.logits else None
        return output.sequences[:, start:], logits


def _of_like_length(prompts: list[list[int]]) -> list[Any]:
    """The prompts' positions, in runs that padding makes at most a quarter longer."""
    runs: list[list[int]] = []
    for row in sorted(range(len(prompts)), key=lambda row: len(prompts[row])):
        if not runs or len(prompts[row]) > 1.25 * len(prompts[runs[-1][0]]):
            runs.append([])
        runs[-1].append(row)
    return [np.array(run) for run in runs]
