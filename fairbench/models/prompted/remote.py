"""A model behind an OpenAI-compatible endpoint, or behind the user's own function."""

import ipaddress
import math
import os
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from fairbench.core.errors import InputError, show
from fairbench.core.messages import Message, Parameter, Private, bare
from fairbench.models.prompted.replies import Messages, Reply, word_of

_OPENAI = ("https", "api.openai.com")
_ALTERNATIVES = (20, 5, 0)  # for each token; servers differ in how many they give, if any
_RETRIES = 8  # the client waits as the server asks, or else about 40 seconds in all
_SECONDS = 120
_HEADERS = {"host", "accept", "content-type", "content-length", "user-agent"}
_FILTERED = ("content_filter", "content_policy_violation", "invalid_prompt")


class Service(ABC):
    """Asks for one reply a request, with a bounded number of them under way."""

    identity: Any = None

    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency

    @abstractmethod
    def reply(self, messages: Messages) -> Reply: ...

    def ask(self, prompts: Sequence[Messages], keep: Callable[[int, Reply], None]) -> None:
        """Hand each reply to `keep` as it comes. After a failure or Ctrl-C no request is begun."""
        over = threading.Event()

        def request(row: int) -> None:
            try:
                if not over.is_set():
                    keep(row, self.reply(prompts[row]))
            except BaseException:
                over.set()
                raise

        pool = ThreadPoolExecutor(self._concurrency)
        try:
            list(pool.map(request, range(len(prompts))))
        except Exception:
            pool.shutdown()  # what is under way has been paid for
            raise
        finally:
            over.set()
            pool.shutdown(wait=False)


class Own(Service):
    """A function from a prompt to a reply."""

    def __init__(self, function: Callable[[str], str], concurrency: int) -> None:
        super().__init__(concurrency)
        self._function = function

    def reply(self, messages: Messages) -> Reply:
        text = self._function("\n\n".join(message["content"] for message in messages))
        if not isinstance(text, str):
            raise InputError(f"The function must return a string, not a {type(text).__name__}.")
        return Reply(text)


class Endpoint(Service):
    """The key is read when the client is made, and is kept nowhere else."""

    def __init__(
        self,
        base_url: str,
        key_variable: str | None,
        body: Mapping[str, Any],
        concurrency: int,
    ) -> None:
        super().__init__(concurrency)
        self._url, self._variable = base_url, key_variable
        self._body, self._alternatives = body, _ALTERNATIVES[0]
        self._is_openai = urlsplit(base_url)[:2] == _OPENAI
        self.identity = [base_url.rstrip("/"), body]

    def ask(self, prompts: Sequence[Messages], keep: Callable[[int, Reply], None]) -> None:
        self._client  # noqa: B018  # made once, before the threads
        super().ask(prompts, keep)

    @cached_property
    def _client(self) -> Any:
        try:
            import openai
        except ImportError:
            raise InputError(
                "A remote model needs openai: pip install 'fairbench-workbench[openai]'."
            ) from None
        variable = self._variable or ("OPENAI_API_KEY" if self._is_openai else "")
        key = os.environ.get(variable, "").strip()
        if variable and not re.fullmatch(r"[!-~]+", key):
            # Not by its name, which may be the key itself, passed by mistake.
            named = Message("that ", bare("api_key_env"), " names") if self._variable else variable
            raise InputError("The environment variable ", named, " holds no key. Set it.")

        def strip(request: Any) -> None:
            """The client adds headers from OPENAI_ variables, which are for OpenAI alone."""
            for name in set(request.headers) - _HEADERS:
                del request.headers[name]
            request.headers.update({"authorization": f"Bearer {key}"} if key else {})

        hooks = {"request": [] if self._is_openai else [strip]}
        # HTTP_PROXY would take what is meant for this machine elsewhere, unencrypted.
        url = urlsplit(self._url)
        direct = url.scheme == "http" and _is_this_machine(url.hostname or "")
        return openai.OpenAI(
            base_url=self._url,
            api_key=key or "<no key>",
            max_retries=_RETRIES,
            timeout=_SECONDS,
            http_client=openai.DefaultHttpxClient(
                event_hooks=hooks, follow_redirects=False, trust_env=not direct
            ),
        )

    def reply(self, messages: Messages) -> Reply:
        import openai

        count = self._alternatives if self._body.get("logprobs", True) else 0
        body = {name: value for name, value in self._body.items() if name != "logprobs"}
        body = ({"logprobs": True, "top_logprobs": count} if count else {}) | body
        try:
            completion = self._client.chat.completions.create(
                model=body.pop("model"), messages=messages, extra_body=body
            )
        except openai.OpenAIError as error:
            if getattr(error, "code", None) in _FILTERED:
                return Reply(refused=True)
            status, said = getattr(error, "status_code", None), self._scrubbed(str(error))
        else:
            return self._read(completion)
        if count and status in (400, 403, 422) and re.search(r"log.?prob", said, re.IGNORECASE):
            self._alternatives = min(
                self._alternatives, _ALTERNATIVES[_ALTERNATIVES.index(count) + 1]
            )
            return self.reply(messages)
        # Outside the handler, so that the error does not hold the request and its headers.
        raise InputError(f"{self._url} failed: ", Private(said[:500]), "\n", _remedy(status))

    def _read(self, completion: Any) -> Reply:
        if not getattr(completion, "choices", None):
            raise InputError(f"{self._url} gave no chat completion. ", _remedy(404))
        choice = completion.choices[0]
        if choice.finish_reason == "error":  # which must not be cached as the model's reply
            raise InputError(f"{self._url} broke off a reply. Run the call again to go on.")
        refusal = getattr(choice.message, "refusal", None)
        text = self._scrubbed(getattr(choice.message, "content", None) or refusal or "")
        tokens = getattr(choice.logprobs, "content", None) or []
        first = next((token for token in tokens if word_of(token.token)), None)
        likeliest = getattr(first, "top_logprobs", None) or []
        starts = [(each.token, math.exp(each.logprob)) for each in likeliest]
        refused = bool(refusal) or choice.finish_reason == "content_filter"
        return Reply(text, (), refused, starts, choice.finish_reason == "length")

    def _scrubbed(self, text: str) -> str:
        """Some servers repeat the key, or both its ends, in an error."""
        return re.sub(r"\S*\*{4,}\S+", "<key>", text.replace(self._client.api_key, "<key>"))


def check_endpoint(base_url: Any, key_variable: Any) -> None:
    """Refuse an address that would put a secret into results, or send a key unencrypted."""
    try:
        url = urlsplit(base_url if isinstance(base_url, str) else "")
    except ValueError:
        url = urlsplit("")
    if url.scheme not in ("http", "https") or not url.hostname or url.query or "@" in url.netloc:
        raise InputError(
            bare("base_url"),
            " must be an address such as 'http://127.0.0.1:8000/v1', without a password or a "
            "query. Put a key into an environment variable, and name that with ",
            Parameter("api_key_env"),
            ".",
        )
    if key_variable is None:
        return
    if not isinstance(key_variable, str) or not re.fullmatch(r"[A-Z_][A-Z\d_]*", key_variable):
        raise InputError(
            bare("api_key_env"), " is the name of a variable, such as 'MY_API_KEY', not the key."
        )
    if url.scheme == "http" and not _is_this_machine(url.hostname):
        raise InputError(
            f"The key would travel to {show(url.hostname)} unencrypted. Use https, or a tunnel "
            "to this machine."
        )


def _is_this_machine(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _remedy(status: int | None) -> Message:
    if status in (401, 403):
        return Message("Name the variable that holds its key with ", Parameter("api_key_env"), ".")
    if status in (400, 422):
        example = Parameter("options", "{'temperature': None}")
        return Message("If it rejects a field, change or drop that, as in ", example, ".")
    if status is not None and status != 429 and status < 500:
        return Message(
            "Check the model's name and ", bare("base_url"), ", which often ends in /v1."
        )
    return Message(
        f"It was tried {_RETRIES + 1} times. The replies so far are kept, so run the call again "
        "once the server is ready, perhaps with a lower ",
        bare("concurrency"),
        ".",
    )
