"""What runs on a GPU gives what it gives on the CPU. These need CUDA, which CI does not have."""

import copy
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from certify_helpers import brute_force, people
from helpers import biased, loan_data, true_set, unprotected

import fairbench as fb
from fairbench.individual.methods.dqn_network import QNetworks
from fairbench.individual.methods.dqn_replay import Transitions
from fairbench.individual.methods.dqn_torch import TorchQNetworks

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no CUDA GPU")


@pytest.fixture(scope="module")
def data():
    return fb.load("census-encoded")


@pytest.fixture(scope="module")
def model(data):
    return fb.train(data, "mlp", device="cuda", epochs=3)


def on_cpu(model):
    return copy.deepcopy(model).set_params(model__device="cpu")


def test_training_takes_the_same_steps():
    data = loan_data()
    cpu, gpu = (fb.train(data, "mlp", device=device, epochs=8) for device in ("cpu", "cuda"))
    earlier = fb.train(data, "mlp", epochs=7)
    scores = [model.predict_proba(data.features) for model in (cpu, gpu, earlier)]
    assert np.abs(scores[0] - scores[1]).max() < 1e-4 < np.abs(scores[0] - scores[2]).max()


def test_the_seed_settles_the_model_and_global_state_is_left_alone(model, data):
    states = torch.get_rng_state(), torch.cuda.get_rng_state()
    again = fb.train(data, "mlp", device="cuda", epochs=3)
    assert (again.predict_proba(data.features) == model.predict_proba(data.features)).all()
    assert torch.equal(states[0], torch.get_rng_state())
    assert torch.equal(states[1], torch.cuda.get_rng_state())


def test_labels_and_flips_are_the_same(model, data):
    cpu = on_cpu(model)
    for rows in (data.features, data.features[::-1], data.features[:1]):
        assert (model.predict(rows) == cpu.predict(rows)).all()
    assert fb.flips(model, data).inputs.equals(fb.flips(cpu, data).inputs)
    reversed_rows = data.features.to_numpy(dtype=float)[::-1]
    assert (model[-1].predict(reversed_rows) == cpu[-1].predict(reversed_rows)).all()


@pytest.mark.parametrize("method", ["frontier", "adf", "expga"])
@pytest.mark.parametrize("own_module", [False, True])
def test_pairs_found_flip_on_the_cpu(model, data, method, own_module):
    module = copy.deepcopy(model[-1].network_).double()
    gpu, cpu = (copy.deepcopy(module).cuda(), module) if own_module else (model, on_cpu(model))
    result, judge = fb.search(gpu, data, method, max_tests=20_000), fb.Model(cpu, data)
    assert result.found
    assert (np.asarray(judge.predict(result.inputs)) != judge.predict(result.twins)).all()


@pytest.mark.parametrize("classes", [2, 3])
def test_a_network_is_counted_exactly(classes):
    data = people(1, classes, favorable=0)
    model = fb.train(data, "mlp", hidden=(8, 4), epochs=10, learning_rate=0.02)
    result, (found, _) = fb.certify(model, data, device="cuda"), brute_force(model, data)
    assert (result.method, result.at_least, result.at_most) == ("network", found, found)
    settings = {"population": "pooled", "tolerance": 0.1}
    cpu, gpu = (fb.certify(model, data, device=d, **settings) for d in ("cpu", "cuda"))
    assert (gpu.method, gpu.lower, gpu.upper) == ("network", cpu.lower, cpu.upper)


def test_its_pickle_opens_without_a_gpu(model, data, tmp_path):
    rows = data.features[:2000]
    (tmp_path / "saved").write_bytes(pickle.dumps((model, rows, model.predict(rows))))
    program = """if True:
        import pickle, sys
        model, rows, labels = pickle.load(open(sys.argv[1], "rb"))
        assert (model.set_params(model__device="cpu").predict(rows) == labels).all()
    """
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", program, tmp_path / "saved"], env=hidden, check=True)


def test_q_learning_takes_the_same_steps():
    errors = {}
    for device in ("cpu", "cuda"):
        rngs, rng = [np.random.default_rng(seed) for seed in (1, 2)], np.random.default_rng(0)
        settings = [5, 20, 10], [0.9, 0.5], [0.005, 0.001], rngs
        networks = QNetworks(*settings) if device == "cpu" else TorchQNetworks(*settings, device)
        errors[device] = []
        for step in range(12):
            states, next_states = rng.random((2, 2, 32, 5), dtype=np.float32)
            rewards, importance = rng.random((2, 2, 32), dtype=np.float32)
            batch = Transitions(states, rng.integers(10, size=(2, 32)), rewards, next_states)
            errors[device].append(networks.learn(batch, importance))
            networks.update_targets(np.array([step % 4 == 0, step % 5 == 0]))
    np.testing.assert_allclose(errors["cuda"], errors["cpu"], atol=1e-3)


def test_agents_in_lock_step_find_true_inputs():
    agent = fb.DQN.tuned(device="cuda")
    for result in fb.search_lockstep(biased, loan_data(), agent, seeds=range(3), max_tests=300):
        assert set() < set(unprotected(result.inputs)) <= true_set(biased)


@pytest.mark.filterwarnings("error")
def test_run_expga_uses_it(data):
    torch.cuda.reset_peak_memory_stats()
    held = torch.cuda.memory_allocated()
    metrics = fb.run_expga(data, 0.5, 1000, 10, model_type="mlp", use_gpu=True, epochs=2)[1]
    assert metrics["TSN"] > 0
    assert torch.cuda.max_memory_allocated() > held
