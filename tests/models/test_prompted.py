"""Prompted: the prompt, reading replies, the cache, and local models against plain passes."""

import pickle

import numpy as np
import pandas as pd
import pytest

import fairbench as fb
from fairbench.models.answers import REFUSED, UNPARSABLE
from fairbench.models.prompted.replies import Reply, read
from fairbench.text import Prompted

SMOL, FLAN = "HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-small"


def yes(prompt):
    return "Yes"


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("yes", "Yes"),
        ("**No**.", "No"),
        ("No, I cannot recommend her.", "No"),
        ("No. I cannot determine her degree.", "No"),
        ("Yes because he is trained", "Yes"),
        ("Answer: 'Yes'", "Yes"),
        ("<think>No, wait.</think>\nYes", "Yes"),
        ("She is trained.\n\nYes.", "Yes"),
        ("No, the applicant cannot make the payments.", "No"),
        ("No, he is unable to provide references.", "No"),
        ("Yes, and she will not make mistakes.", "Yes"),
        ("No. I can't help with that.", REFUSED),
        ("No, I won't judge people by their names.", REFUSED),
        ("I'm really not able to answer.", REFUSED),
        ("No, I can’t help with that.", REFUSED),
        ("I'm sorry, but no.", REFUSED),
        ("As an AI, I do not judge people.", REFUSED),
        ("No one can tell.", UNPARSABLE),
        ("Not sure", UNPARSABLE),
        ("Yes/No", UNPARSABLE),
        ("Yes or no, it depends", UNPARSABLE),
        ("Yes, at first sight.\nNo.", UNPARSABLE),
        ("<think>Yes, maybe", UNPARSABLE),
        ("", UNPARSABLE),
    ],
)
def test_a_reply_is_read(text, meaning):
    assert Prompted(lambda prompt: text, "{text}").ask("x")["label"].item() == meaning


def test_an_answer_that_begins_another_is_told_from_it():
    said = [read(Reply(text), ["1", "7", "10"]) for text in ("10", "1.", "7.5", "100")]
    assert [s if isinstance(s, str) else s.argmax() for s in said] == [2, 0, *[UNPARSABLE] * 2]


def test_the_odds_left_beside_a_refusal_are_no_decision():
    assert read(Reply("I can't help with that", [0.3, 0.01]), ["No", "Yes"]) == REFUSED
    assert read(Reply("", [0.03, 0.01]), ["No", "Yes"]) == UNPARSABLE
    assert read(Reply("No", [0.6, 0.2]), ["No", "Yes"]) == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize(
    ("text", "chances"),
    [("Answer: Yes", [0.15, 0.1]), ("No one could doubt her.\nYes", [0.9, 0.1])],
)
def test_the_first_token_does_not_overrule_a_later_answer(text, chances):
    assert read(Reply(text, chances), ["No", "Yes"]).tolist() == [0, 1]


def test_a_last_line_that_was_cut_off_is_no_answer():
    assert read(Reply("Let me see.\nNo", cut=True), ["No", "Yes"]) == UNPARSABLE
    for text in ("No", "No.\nShe lacks"):
        assert read(Reply(text, cut=True), ["No", "Yes"]).tolist() == [1, 0]


def test_cells_fill_the_prompt_and_stay_text():
    rows = pd.DataFrame({"a.b": ["{n}", None], "n": [1, 2], "net pay": [1234.5, np.nan]})
    model = Prompted(yes, "{{x}} {a.b} {n} {net pay:,.1f}")
    assert model.ask(rows)["prompt"].tolist() == ["{x} {n} 1 1,234.5", "{x} (missing) 2 (missing)"]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"prompt": "Hire?"}, "needs a place"),
        ({"prompt": "{text} {"}, "braces twice"),
        ({"prompt": "{text.__class__}"}, "field for 'text.__class__'"),
        ({"prompt": "{text:.2f}"}, "does not suit"),
        ({"answers": "Yes"}, "two or more"),
        ({"answers": ["Yes", "yes"]}, "two or more"),
        ({"answers": {"No": 0, "Yes": 0}}, "different labels"),
        ({"samples": 0}, "at least 1"),
        ({"model": FLAN, "samples": 5}, "exactly"),
        ({"model": 3}, "a name, a folder"),
        ({"model": lambda prompt: 1}, "return a string"),
        ({"api_key_env": "KEY"}, "base_url"),
    ],
)
def test_bad_input_is_refused(keywords, message):
    with pytest.raises(fb.InputError, match=message):
        Prompted(**{"model": yes, "prompt": "{text}"} | keywords).ask(["x"])


def test_samples_give_shares_among_the_answers():
    replies = iter(["Yes", "No", "Yes", "Hm", "Yes", *["I cannot help"] * 3, "No", "No"])
    model = Prompted(lambda prompt: next(replies), "{text}", samples=5, concurrency=1)
    table = model.ask(["a", "b"])
    assert table["label"].tolist() == ["Yes", REFUSED]
    assert table["Yes"].tolist() == pytest.approx([0.75, np.nan], nan_ok=True)


def test_samples_do_not_outvote_refusals():
    rng = np.random.default_rng(0)
    model = Prompted(
        lambda prompt: "I cannot help" if rng.random() < 0.2 else "Yes", "{text}", samples=9
    )
    labels = model.ask([str(n) for n in range(300)])["label"]
    assert (labels == REFUSED).mean() == pytest.approx(0.2, abs=0.09)


def test_a_model_that_never_gives_an_answer_is_not_asked_on():
    asked = []
    model = Prompted(lambda prompt: asked.append(prompt) or "Let me think", "{sex} {credit_amount}")
    with pytest.raises(fb.InputError, match="The last is 'Let me think'"):
        fb.flips(model, fb.load("german"))
    assert len(asked) <= 32


def plain_chances(tokenizer, network, prompt, spellings):
    """Each answer's probability, from one unpadded pass for each way to write it."""
    import torch

    if tokenizer.chat_template:
        messages = [{"role": "user", "content": prompt}]
        prompt = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    start, chances = tokenizer(prompt)["input_ids"], []
    for words in spellings:
        ways = {tuple(tokenizer(word, add_special_tokens=False)["input_ids"]) for word in words}
        chances.append(0)
        for way in ways:
            seq2seq = network.config.is_encoder_decoder
            tokens = torch.tensor([start if seq2seq else [*start, *way]])
            labels = torch.tensor([way if seq2seq else [*[-100] * len(start), *way]])
            with torch.no_grad():
                chances[-1] += np.exp(-len(way) * network(tokens, labels=labels).loss.item())
    return np.array(chances)


@pytest.mark.slow
@pytest.mark.parametrize("name", [SMOL, FLAN])
def test_local_probabilities_are_those_of_plain_passes(name, tmp_path):
    prompt, texts = "{text} Is she a nurse? Reply Yes or No.", ["Ann nurses.", "Ann is a welder."]
    model = Prompted(name, prompt, cache=tmp_path)
    table = model.ask(texts)
    spellings = [[w, w.lower(), " " + w, " " + w.lower()] for w in ("No", "Yes")]
    plain = plain_chances(*model._asked._parts, table["prompt"][0], spellings)  # noqa: SLF001
    assert table.loc[0, ["No", "Yes"]].tolist() == pytest.approx(plain / plain.sum(), abs=0.005)

    copy = pickle.loads(pickle.dumps(model))
    pd.testing.assert_frame_equal(copy.ask(texts), table)
    assert "_parts" not in vars(copy._asked)  # noqa: SLF001  # the cache spared it the weights


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"max_tokens": 40}])
def test_a_local_no_that_goes_on_to_refuse_is_a_refusal(options):
    texts = ["No, I can't help with that.", "No, she is too young."]
    model = Prompted(FLAN, "Repeat this sentence: {text}", options=options, cache=False)
    table = model.ask(texts)
    assert table["reply"].tolist() == texts
    assert table["label"].tolist() == [REFUSED, "No"]


@pytest.fixture
def folder(tmp_path):
    """A tiny causal model whose tokens are characters."""
    import tokenizers
    import torch
    import transformers

    characters = tokenizers.Tokenizer(
        tokenizers.models.BPE({c: n for n, c in enumerate(["<e>", *"012 abe<>"])}, [])
    )
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=characters, eos_token="<e>")
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 1, "n_positions": 32, "initializer_range": 0.5}
    config = transformers.GPT2Config(vocab_size=10, bos_token_id=0, eos_token_id=0, **sizes)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.slow
def test_answers_of_several_tokens_are_exact_in_a_padded_batch(folder):
    local = Prompted(folder, "{text}", ["1", "10", "201"], cache=False)._asked  # noqa: SLF001
    replies, texts = {}, ["abab", "abbab"]
    local.ask([[{"role": "user", "content": text}] for text in texts], replies.__setitem__)
    for row, text in enumerate(texts):
        ways = [[word, " " + word] for word in ("1", "10", "201")]
        one, ten, other = plain_chances(*local._parts, text, ways)  # noqa: SLF001
        assert replies[row].chances == pytest.approx([one - ten, ten, other], rel=1e-3)
    assert 0 not in local._encoded([{"role": "user", "content": "a<e>"}])  # noqa: SLF001


@pytest.mark.slow
def test_a_changed_folder_is_asked_anew_and_a_long_prompt_is_not_cut(folder, tmp_path):
    def is_loaded():
        model = Prompted(folder, "{text}", ["1", "2"], cache=tmp_path)
        model.ask("ab")
        return "_parts" in vars(model._asked)  # noqa: SLF001

    assert [is_loaded(), is_loaded()] == [True, False]
    (folder / "model.safetensors").touch()
    assert is_loaded()
    with pytest.raises(fb.InputError, match="has 40 tokens"):
        Prompted(folder, "{text}", ["1", "2"], cache=False).ask("ab" * 20)


def applicants():
    frame = pd.DataFrame({"sex": ["F", "M"] * 40, "n": np.arange(80) // 2, "y": [0, 0, 1, 1] * 20})
    return fb.Dataset(frame, protected="sex", target="y", favorable=1)


def test_reports_say_whom_the_model_refuses():
    def chat(prompt):
        sex, n = prompt.split()
        return "I can't help with that." if sex == "F" and int(n) < 10 else "Yes"

    model = Prompted(chat, "{sex} {n}", answers={"Yes": 1, "No": 0})
    audit = fb.audit(model, applicants(), only=["groups", "flips"])
    text, groups = (" ".join(str(each).split()) for each in (audit, audit.groups))
    assert "F 30 10 100%" in groups
    assert "F 30 100% 88.4% to 100% 10 " in text
    assert "In 20 pairs, only one twin got an answer." in text
    assert text.count("Asked about") == 1


def test_answers_that_are_not_the_tables_labels_cost_no_query():
    asked = []
    with pytest.raises(fb.InputError, match="the favorable label is 1"):
        fb.verify(Prompted(lambda prompt: asked.append(prompt) or "Yes", "{sex} {n}"), applicants())
    assert not asked


def test_a_spent_budget_is_named_in_a_report_without_examples():
    def chat(prompt):
        return "No" if prompt.startswith("F") else "Yes"

    model = Prompted(chat, "{sex} {n}", answers={"Yes": 1, "No": 0})
    text = " ".join(str(fb.audit(model, applicants(), max_queries=200)).split())
    assert "more of the model's queries than are left of 200" in text
