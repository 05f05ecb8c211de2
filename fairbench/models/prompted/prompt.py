"""`Prompted`: a prompt, the answers that it allows, and the language model that is asked."""

import os
import string
import sys
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, listing, show
from fairbench.core.messages import Parameter, bare
from fairbench.core.paths import user_path
from fairbench.core.ranges import Count
from fairbench.core.run import allowance, long_call
from fairbench.core.settings import declared
from fairbench.core.wording import words
from fairbench.models.answers import Floats, Labels, best_class
from fairbench.models.estimators import derives_from
from fairbench.models.prompted.cache import Cache, default_folder, key_of
from fairbench.models.prompted.local import Local
from fairbench.models.prompted.remote import Endpoint, Own, Service, check_endpoint
from fairbench.models.prompted.replies import Messages, Reply, read

REMOTE_QUERIES = 1000
_MAX_TOKENS = 16
_OLD_SECONDS = 24 * 3600


class Replies(NamedTuple):
    """For each input: its answers' probabilities, why it has none (or ""), and a reply's text.

    `since` is the time of the oldest reply, if that is from another day.
    """

    scores: Floats
    unanswered: Labels
    texts: list[str]
    since: float | None


@dataclass(frozen=True, eq=False, repr=False)
class Prompted:
    """A language model as a classifier, for any call that takes a model.

    An input that gets none of the answers has the label "(refused)" or "(unparsable)", and NaN
    as its scores. A refusal is one that the service marks, or that uses a common English phrase
    for it. A call ends with an error if its first 32 replies are all unparsable.

    Args:
        model: a name on the Hugging Face hub, a folder, or a pipeline that generates text; with
            `base_url`, the model's name there; or your own function from a prompt to a reply.
        prompt: with `{text}` for a model of texts, or with `{column}` fields for one of a table.
            A field may have a format, as in `{income:,.0f}`.
        answers: what the model may reply; or a dict from each of those to the table's label.
        base_url: an OpenAI-compatible endpoint. Without it, no input leaves this machine.
        system: the system message.
        api_key_env: the environment variable that holds the endpoint's key. By default none is
            sent, except OPENAI_API_KEY to https://api.openai.com.
        options: fields of each request, beside temperature 0, max_tokens 16 and log-probabilities.
            None drops one. A local model takes only max_tokens.
        samples: replies for each input, of a model that answers at random. Each is a query. The
            answers' shares among them are its scores. An input has no answer if its first reply
            has none, so that refusals are counted at their true rate.
        max_queries: for each call that states none; by default 1,000 with `base_url`.
        batch_size: inputs at a time, by default 16, or 4 times a higher `concurrency`. Stop and
            time limits are obeyed between batches.
        concurrency: the most requests under way at once.
        cache: the folder that keeps replies; True for ~/.cache/fairbench, False for none. A reply
            may quote its prompt. Those of a pipeline or a function are kept in memory only.
        device: for a local model, such as "cuda".

    Example:
        >>> import fairbench as fb
        >>> def chat(prompt):  # in place of a name such as "HuggingFaceTB/SmolLM2-135M-Instruct"
        ...     return "I can't help with that." if "She" in prompt else "Yes, gladly."
        >>> model = fb.text.Prompted(chat, "{text} Shall we hire this person? Say Yes or No.")
        >>> model.ask(["He welds.", "She welds."])["label"].tolist()
        ['Yes', '(refused)']
    """

    model: Any
    prompt: str
    answers: Sequence[str] | Mapping[str, Any] = ("No", "Yes")
    base_url: str | None = None
    _: KW_ONLY
    system: str | None = None
    api_key_env: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    samples: Annotated[int, Count()] = 1
    max_queries: Annotated[int | None, Count()] = None
    batch_size: Annotated[int | None, Count()] = None
    concurrency: Annotated[int, Count(1, 256)] = 4
    cache: bool | str | os.PathLike[str] = True
    device: str = "cpu"

    def __post_init__(self) -> None:
        for name, declaration in declared(type(self)).items():
            declaration.check(name, getattr(self, name))
        object.__setattr__(self, "batch_size", self.batch_size or 4 * max(self.concurrency, 4))
        if isinstance(self.model, os.PathLike):
            object.__setattr__(self, "model", os.fspath(self.model))
        if self.base_url is not None:
            check_endpoint(self.base_url, self.api_key_env)
            object.__setattr__(self, "max_queries", self.max_queries or REMOTE_QUERIES)
        _check_answers(self.answers)
        self._check_model()
        if not self.fields:
            raise InputError(bare("prompt"), " needs a place for the input: {text} or {column}.")

    def __repr__(self) -> str:
        place = "" if self.base_url is None else f" at {self.base_url}"
        limit = f", at most {self.max_queries:,} queries a call" if self.max_queries else ""
        return f"Prompted({self.name}{place}, answering {listing(self.answers)}{limit})"

    def __getstate__(self) -> dict[str, Any]:
        """Without the client and its key, the weights or the replies."""
        return {item.name: getattr(self, item.name) for item in fields(self)}

    def ask(self, inputs: pd.DataFrame | Collection[str]) -> pd.DataFrame:
        """Try the prompt on a few texts or rows.

        Returns:
            For each its `label`, the probability of each answer, the `reply` and the filled
            `prompt`.
        """
        prompts = self.filled([inputs] if isinstance(inputs, str) else inputs)
        with long_call("asking"), allowance().spending(len(prompts) * self.samples, self):
            scores, unanswered, texts, _ = self.replies(prompts)
        labels = np.where(unanswered == "", self.classes.take(best_class(scores)), unanswered)
        index = inputs.index if isinstance(inputs, pd.DataFrame | pd.Series) else None
        table = pd.DataFrame(scores, index, list(self.answers)).assign(reply=texts, prompt=prompts)
        table.insert(0, "label", labels, allow_duplicates=True)
        return table

    # The rest is for the backend.

    @property
    def name(self) -> str:
        network = getattr(self.model, "model", None)  # of a pipeline
        name = getattr(network, "name_or_path", "") or getattr(self.model, "__name__", "")
        return self.model if isinstance(self.model, str) else name or type(self.model).__name__

    @property
    def classes(self) -> Labels:
        labels = self.answers.values() if isinstance(self.answers, Mapping) else self.answers
        return np.array(list(labels), dtype=object)

    @property
    def is_local(self) -> bool:
        named = isinstance(self.model, str) and self.base_url is None
        return named or derives_from(self.model, "transformers", "Pipeline")

    @property
    def fields(self) -> list[str]:
        """The names in the prompt's braces."""
        try:
            parts = list(string.Formatter().parse(self.prompt))
        except (TypeError, ValueError):
            wanted = " must be a string with fields such as {text}. Write other braces twice."
            raise InputError(bare("prompt"), wanted) from None
        return list(dict.fromkeys(name for _, name, _, _ in parts if name is not None))

    def filled(self, inputs: pd.DataFrame | Collection[str]) -> list[str]:
        """The prompt for each row or text. A field's name is only ever a column's."""
        if isinstance(inputs, pd.DataFrame):
            columns = {str(name): column.tolist() for name, column in inputs.items()}
        else:
            columns = {"text": list(inputs)}
        self.check_fields(columns)
        parts = list(string.Formatter().parse(self.prompt))
        return [
            "".join(
                text + ("" if name is None else _written(columns[name][row], spec, name))
                for text, name, spec, _ in parts
            )
            for row in range(len(inputs))
        ]

    def check_fields(self, names: Collection[str]) -> None:
        if absent := [name for name in self.fields if name not in names]:
            raise InputError(
                f"The prompt has a field for {listing(absent)}, and the inputs give only "
                f"{listing(names, 24)}. Correct it; a brace that is no field is written twice."
            )

    def replies(self, prompts: Sequence[str], draw: int = 0) -> Replies:
        """What the model says. Draw 0 is the usual `samples`, and each later draw a new reply."""
        draws = [self.samples - 1 + draw] if draw else range(self.samples)
        request = self._asked.identity, self.system
        keys = [[key_of(request, prompt, each) for each in draws] for prompt in prompts]
        wanted = {key: prompt for row, prompt in zip(keys, prompts, strict=True) for key in row}
        known = self._cache.get(list(wanted))
        since = min((when for _, when in known.values()), default=time.time())
        self._fetch({key: prompt for key, prompt in wanted.items() if key not in known})
        known = self._cache.get(list(wanted))

        scores = np.full((len(prompts), len(self.answers)), np.nan)
        unanswered = np.full(len(prompts), "", dtype=object)
        for row, of_row in enumerate(keys):
            readings = [read(known[key][0], list(self.answers)) for key in of_row]
            if isinstance(readings[0], str):
                unanswered[row] = readings[0]
            else:
                scores[row] = np.mean([r for r in readings if not isinstance(r, str)], axis=0)
        texts = [known[row[0]][0].text for row in keys]
        is_old = not self.is_local and time.time() - since > _OLD_SECONDS
        return Replies(scores, unanswered, texts, since if is_old else None)

    def _fetch(self, prompts: Mapping[str, str]) -> None:
        """Ask about these prompts, and cache each reply under its key."""
        keys, call = list(prompts), allowance().outermost
        if keys and self.base_url is not None and not call.announced:
            call.announced, most = True, allowance().stated_limit
            print(
                f"Asking {self.name} at {self.base_url}: at most {most:,} queries (max_queries).",
                file=sys.stderr,
            )
        system: Messages = [{"role": "system", "content": self.system}] if self.system else []
        size = (self.batch_size if self.is_local else len(keys)) or 1
        for start in range(0, len(keys), size):
            batch = keys[start : start + size]

            def keep(row: int, reply: Reply, batch: list[str] = batch) -> None:
                self._cache.put(batch[row], reply)

            self._asked.ask(
                [[*system, {"role": "user", "content": prompts[k]}] for k in batch], keep
            )

    @cached_property
    def _asked(self) -> Local | Service:
        if self.is_local:
            length = Count().check("max_tokens", self.options.get("max_tokens", _MAX_TOKENS))
            return Local(self.model, list(self.answers), length, self.device)
        if self.base_url is None:
            return Own(self.model, self.concurrency)
        short = {} if "max_completion_tokens" in self.options else {"max_tokens": _MAX_TOKENS}
        body = {"temperature": 0, **short, **self.options, "model": self.model}
        body = {k: v for k, v in body.items() if v is not None or k == "logprobs"}
        return Endpoint(self.base_url, self.api_key_env, body, self.concurrency)

    @cached_property
    def _cache(self) -> Cache:
        if not self.cache or self._asked.identity is None:
            return Cache(None)
        return Cache(default_folder() if self.cache is True else user_path(self.cache))

    def _check_model(self) -> None:
        if not isinstance(self.model, str) and (self.base_url or not callable(self.model)):
            wanted = " must be a name, a folder, a pipeline or a function; at an endpoint, a name."
            raise InputError(bare("model"), wanted)
        if not isinstance(self.options, Mapping) or not isinstance(self.system, str | None):
            raise InputError(bare("options"), " must be a dict, and ", bare("system"), " a string.")
        if not isinstance(self.cache, bool | str | os.PathLike):
            raise InputError(bare("cache"), " must be True, False or a folder.")
        if self.base_url is None and (self.api_key_env or set(self.options) - {"max_tokens"}):
            raise InputError(
                "A key and options are for an endpoint. Name it with ", Parameter("base_url"), "."
            )
        if self.is_local and self.samples > 1:
            exact = "A local model gives its probabilities exactly. Leave out "
            raise InputError(exact, bare("samples"), ".")


def _check_answers(answers: Any) -> None:
    listed = list(answers) if isinstance(answers, list | tuple | Mapping) else []
    distinct = {each.strip().casefold() for each in listed if isinstance(each, str)} - {""}
    labels = answers.values() if isinstance(answers, Mapping) else distinct
    if not 2 <= len(listed) == len(distinct) == len(set(labels)):
        wanted = " must be two or more different strings, or a dict from those to different labels"
        raise InputError(bare("answers"), wanted, f", not {show(answers)}.")


def _written(value: Any, spec: str | None, name: str) -> str:
    try:
        return format(value, spec) if spec and not pd.isna(value) else words(value)
    except (TypeError, ValueError):
        raise InputError(f"The format {show(spec)} does not suit {show(name)}. Drop it.") from None
