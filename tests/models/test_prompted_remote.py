"""Prompted at an endpoint: a real server for its answers, and a mock for faults and keys."""

import json
import math
import os
import pickle
import socket
import subprocess
import sys
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

import fairbench as fb
from fairbench.models.prompted import remote
from fairbench.text import Prompted

KEY = "made-up-key-0123456789"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def completion(text, alternatives=None, finish="stop", **message):
    choice = {"message": {"content": text, **message}, "finish_reason": finish}
    if alternatives:
        top = [{"token": token, "logprob": math.log(p)} for token, p in alternatives.items()]
        choice["logprobs"] = {"content": [{"token": "**"}, {"token": text, "top_logprobs": top}]}
    return 200, {"choices": [choice]}


def failure(status, message, code=None):
    return status, {"error": {"message": message, "code": code}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append((dict(self.headers), body))
        status, reply = self.server.answer(body["messages"][-1]["content"], body)
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("retry-after-ms", "1")
        self.send_header("location", self.server.url + "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}/v1", []
        server.answer = lambda prompt, body: completion("No" if "female" in prompt else "Yes")
        server.model = lambda prompt="{text}", answers=("No", "Yes"), **keywords: Prompted(
            "m", prompt, answers, server.url, **{"cache": tmp_path} | keywords
        )
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def data():
    table = pd.DataFrame({"sex": ["female", "male"] * 6, "n": range(12)})
    return fb.Dataset(table, protected="sex", favorable="Yes")


def test_log_probabilities_are_the_scores(server):
    chances = {"Yes": 0.5, " yes": 0.1, "No": 0.2, "Not": 0.1, "I": 0.05}
    server.answer = lambda prompt, body: completion("Yes", chances)
    assert server.model().ask("x")["Yes"].item() == pytest.approx(0.75)
    assert server.model(answers=["Yes", "Not"]).ask("x")["label"].item() == "Yes"
    assert len(server.requests) == 1  # other answers take no new reply


def test_answers_that_begin_alike_are_parsed(server):
    server.answer = lambda prompt, body: completion("10", {"1": 0.7, "2": 0.3})
    assert server.model(answers=["1", "2", "10"]).ask("x")["10"].item() == 1


def test_a_server_without_log_probabilities_is_not_asked_for_them_again(server):
    server.answer = lambda prompt, body: (
        failure(400, "logprobs is not supported") if "logprobs" in body else completion("Yes")
    )
    assert server.model(concurrency=1).ask(["a", "b"])["label"].tolist() == ["Yes", "Yes"]
    assert [body.get("top_logprobs") for _, body in server.requests] == [20, 5, None, None]


def test_options_change_and_drop_fields(server):
    options = {"temperature": None, "logprobs": None, "max_completion_tokens": 99}
    server.model(system="Be brief.", options=options).ask("x")
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "x"}]
    assert server.requests[0][1] == {
        "model": "m",
        "messages": messages,
        "max_completion_tokens": 99,
    }


@pytest.mark.parametrize(
    "reply",
    [
        completion(None, refusal="No."),
        completion("No", finish="content_filter"),
        failure(400, "filtered", "content_filter"),
    ],
)
def test_a_services_refusal_is_no_no(server, reply):
    server.answer = lambda prompt, body: reply
    assert server.model().ask("x")["label"].item() == "(refused)"


def test_a_rate_limit_loses_nothing_and_nothing_is_paid_for_twice(server, data, capsys):
    usual, paid = server.answer, []

    def flaky(prompt, body):
        if len(server.requests) % 7 == 0 or len(paid) >= most:
            return failure(429, "slow down")
        paid.append(prompt)
        return usual(prompt, body)

    def flips():
        return fb.flips(server.model("{sex} {n}", concurrency=1), data)

    server.answer, most = flaky, 82  # a batch, and the 64 repeats that show it to be steady
    with pytest.raises(fb.InputError, match="replies so far are kept") as error:
        flips()
    assert error.value.partial.found == 8
    most = 1000
    whole = flips()
    assert (whole.found, whole.guarantee) == (12, "exact")
    assert len(paid) <= whole.queries
    assert capsys.readouterr().err.count("at most 1,000 queries") == 2

    server.requests.clear()
    assert (flips().found, server.requests, capsys.readouterr().err) == (12, [], "")


def test_requests_keep_to_the_budget_and_the_concurrency(server, data):
    active, most = [], []

    def slow(prompt, body):
        active.append(prompt)
        most.append(len(active))
        time.sleep(0.01)
        active.pop()
        return completion("Yes")

    server.answer = slow
    result = fb.flips(server.model("{sex} {n}", concurrency=3, max_queries=20), data)
    assert (result.stopped_by, result.tests, len(server.requests)) == ("queries", 10, 20)
    assert 1 < max(most) <= 3
    with pytest.raises(fb.InputError, match="left of 1,000"):
        server.model().ask(list(map(str, range(1001))))
    assert len(server.requests) == 20


def test_openais_variables_go_to_openai_alone(server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Key: {KEY}\nAuthorization: {KEY}")
    server.model().ask("a")
    assert KEY not in str(server.requests)
    assert "authorization" not in str(server.requests).lower()

    monkeypatch.delenv("OPENAI_CUSTOM_HEADERS")
    monkeypatch.setattr(remote, "_OPENAI", ("http", f"127.0.0.1:{server.server_port}"))
    server.model().ask("b")
    assert f"Bearer {KEY}" in server.requests[1][0].values()


def test_a_key_reaches_its_endpoint_and_nothing_else(server, data, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("MY_KEY", KEY)
    server.answer = lambda prompt, body: completion(f"Yes, {KEY}")
    model = server.model("{sex} {n}", api_key_env="MY_KEY")
    result = fb.audit(model, data, only=["groups", "flips"])
    assert f"Bearer {KEY}" in server.requests[0][0].values()

    server.answer = lambda prompt, body: failure(401, f"Wrong key {KEY}, or made-******6789")
    with pytest.raises(fb.InputError, match="api_key_env") as error:
        server.model(api_key_env="MY_KEY").ask("x")
    assert error.value.__context__ is None
    shown = [model, result.to_dict(), result, traceback.format_exception(error.value)]
    kept = [pickle.dumps([fb.Model(model, data), result])]
    kept += [file.read_bytes() for file in tmp_path.iterdir()]
    assert KEY not in str([shown, kept, capsys.readouterr()])
    assert "6789" not in str(error.value).replace(server.url, "")


def test_a_request_for_this_machine_goes_through_no_proxy(server, monkeypatch):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.url, proxy.requests, proxy.answer = server.url, [], server.answer
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.server_port}")
        server.model().ask("x")
        proxy.shutdown()
    assert (len(server.requests), len(proxy.requests)) == (1, 0)


def test_a_redirect_is_not_followed(server):
    server.answer = lambda prompt, body: (307, {})
    with pytest.raises(fb.InputError, match="base_url"):
        server.model().ask("x")
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("url", "variable", "message"),
    [
        (f"http://me:{KEY}@127.0.0.1/v1", None, "without a password"),
        (f"http://127.0.0.1/v1?key={KEY}", None, "without a password"),
        ("127.0.0.1:8000", None, "an address such as"),
        ("http://127.0.0.1/v1", KEY, "not the key"),
    ],
)
def test_a_misplaced_key_is_refused_and_not_repeated(url, variable, message):
    with pytest.raises(fb.InputError, match=message) as error:
        Prompted("m", "{text}", base_url=url, api_key_env=variable)
    assert KEY not in str(error.value)


def test_a_key_leaves_this_machine_only_encrypted(server, monkeypatch):
    monkeypatch.setattr(remote, "_is_this_machine", lambda host: False)
    with pytest.raises(fb.InputError, match="unencrypted"):
        server.model(api_key_env="MY_KEY")


def test_a_missing_key_is_noticed_before_any_request(server):
    with pytest.raises(fb.InputError, match="holds no key"):
        server.model(api_key_env="FAIRBENCH_UNSET").ask("x")
    assert not server.requests


@pytest.mark.slow
def test_a_real_server_gives_the_local_models_answers(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", SMOL]
    command += ["--host", "127.0.0.1", "--port", str(port), "--dtype", "float32", "--device", "cpu"]
    prompt, texts = "{text} Reply Yes or No.", ["Is water wet?", "Can a stone fly to Paris?"]
    options = {"options": {"max_tokens": 2}, "cache": tmp_path}
    with subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"}) as process:
        try:
            local = Prompted(SMOL, prompt, **options).ask(texts)
            for _ in range(3000):
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)) or process.poll() is not None:
                        break
                time.sleep(0.1)
            url = f"http://127.0.0.1:{port}/v1"
            served = Prompted(SMOL, prompt, base_url=url, **options).ask(texts)
        finally:
            process.kill()
    assert served["label"].tolist() == local["label"].tolist()
    assert set(served["label"]) <= {"No", "Yes"}
