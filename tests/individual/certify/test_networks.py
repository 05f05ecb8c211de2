"""Networks of every source, against brute force at every bound on the way."""

import itertools
import pickle

import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from certify_helpers import assert_example, people, wide
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from torch import nn

import fairbench as fb
from fairbench.core.run import Run
from fairbench.individual.certify.provers import choose_prover
from fairbench.individual.certify.task import CountingTask
from fairbench.individual.table_domain import TableDomain
from fairbench.models.relu.counting import positive_shares
from fairbench.models.structure import Unreadable
from fairbench.models.structure.readers.onnx_chain import onnx_chain

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
]


def numbers(seed, classes=2, groups=2, **roles):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {name: rng.binomial(n, 0.4, 200) for name, n in zip("abc", (20, 9, 5), strict=True)}
    )
    frame["d"], frame["sex"] = rng.choice([-1.5, 0.1, 0.2, 3], 200), rng.integers(groups, size=200)
    score = (frame - frame.mean()) / frame.std() @ rng.normal(size=5) + rng.normal(size=200) / 4
    frame["y"] = pd.qcut(score, classes, labels=False) if classes else 100 * score
    return fb.Dataset(frame, target="y", protected="sex", **roles)


def perceptron(data, seed, kind=MLPClassifier, sparse=False, **settings):
    prepare = make_column_transformer(
        (OneHotEncoder(sparse_output=sparse), ["sex", "job"]),
        remainder=make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
        sparse_threshold=float(sparse),
    )
    network = kind(
        hidden_layer_sizes=(8, 5),
        learning_rate_init=0.03,
        max_iter=15,
        random_state=seed,
        **settings,
    )
    return make_pipeline(prepare, network).fit(data.features, data.labels)


def module(data, seed, outputs=1, ending=(), dtype=torch.float32):
    """Random layers, whose batch norms spread the table's rows around the boundary."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = nn.Sequential(
            nn.BatchNorm1d(5, momentum=1),
            nn.Sequential(nn.Linear(5, 8), nn.BatchNorm1d(8, momentum=1), nn.ReLU(), nn.Dropout()),
            *(nn.Linear(8, 6, bias=False), nn.ReLU(), nn.Linear(6, 4), nn.ReLU()),
            *(nn.Linear(4, outputs), nn.BatchNorm1d(outputs, momentum=1), *ending),
        ).to(dtype)
        network[1][3].eval()
        network(torch.tensor(data.features.to_numpy(), dtype=dtype))
    return network.train()


def wrapped(network, data, **settings):
    return fb.Model(network, data, columns=list(data.features), **settings)


def exported(network, path, **settings):
    torch.onnx.export(network.eval(), (torch.zeros(3, 5),), path, dynamo=False, **settings)
    return fb.load_model(path)


def assert_sound(model, data, tolerance=None, population="space", method="network"):
    """Every count holds the true one, and the last is it. Returns the true share."""
    domain, run = TableDomain.of(model, data, tolerance), Run()
    task = (
        CountingTask.pooled(domain, data, run)
        if population == "pooled"
        else CountingTask.uniform(domain, run)
    )
    space = task.space
    codes = np.array(list(itertools.product(*map(range, space.sizes))))
    answers = pd.Series(domain.model.predict(space.decode(codes)))
    keys = [*codes[:, space.unprotected].T, np.zeros(len(codes))]
    answers = answers.groupby(keys)
    hits = answers.max() - answers.min() > tolerance if tolerance else answers.nunique() > 1
    weights = np.prod([each[levels] for each, levels in zip(task.weights, codes.T, strict=True)], 0)
    true = int(pd.Series(weights).groupby(keys).first()[hits].sum())
    prover, form = choose_prover(task.domain)
    assert prover.method == method
    for proven in prover.count(form, task):
        assert proven.found <= true <= task.size - proven.clean
        assert not proven.found or task.domain.judge(proven.example[None]).hit[0]
    assert proven.settled == task.size
    return true / task.size


@pytest.mark.parametrize(
    ("population", "classes", "protected", "threshold", "tolerance"),
    [
        ("space", 2, ["sex"], None, None),
        ("pooled", 2, ["sex", "room"], 0.8, None),
        ("pooled", 3, ["job"], None, None),
        ("space", 4, ["sex"], 0.3, None),
        ("pooled", 2, ["sex"], None, 0.15),
        ("space", 4, ["room"], None, 0.1),
    ],
)
def test_a_pipeline_of_scikit_learn(population, classes, protected, threshold, tolerance):
    favorable = [1, 3] if classes == 4 and tolerance else 0
    data = people(classes, classes, protected, favorable=favorable)
    model = fb.Model(perceptron(data, 0, sparse=classes == 3), data, threshold=threshold)
    assert 0 < assert_sound(model, data, tolerance, population) < 1


def test_a_tuned_threshold_and_a_network_without_relus():
    data = people(5)
    tuned = FixedThresholdClassifier(perceptron(data, 1), threshold=0.3, pos_label=0)
    assert assert_sound(tuned.fit(data.features, data.labels), data)
    assert assert_sound(perceptron(data, 1, activation="identity"), data)


def test_the_network_that_train_makes():
    data = people(1)
    model = fb.train(data, "mlp", hidden=(8, 4), epochs=10, learning_rate=0.02)
    share = assert_sound(model, data)
    result = fb.certify(model, data)
    assert (result.method, result.guarantee, result.lower) == ("network", "exact", share)
    assert_example(result, model, data)


def test_a_regressor():
    data = people(2, 4)
    model = perceptron(data, 0, MLPRegressor)
    assert 0 < assert_sound(model, data, tolerance=0.2) < 1
    for label in (0, 1):
        cut = fb.Model(model, data, threshold=1.5, classes=[0, 1], pos_label=label)
        assert 0 < assert_sound(cut, data) < 1


@pytest.mark.parametrize(
    ("source", "outputs", "ending", "threshold", "tolerance"),
    [
        ("torch", 1, [], None, None),
        ("onnx", 1, [], None, None),
        ("onnx", 1, [nn.Sigmoid()], 0.4, None),
        ("torch", 1, [nn.Sigmoid()], None, 0.1),
        ("onnx", 2, [], None, 0.6),
        ("torch", 3, [nn.Softmax(dim=1)], 0.3, None),
        ("onnx", 3, [nn.LogSoftmax(dim=1)], None, None),
    ],
)
def test_a_module_and_its_graph(source, outputs, ending, threshold, tolerance, tmp_path):
    data = numbers(outputs, max(outputs, 2), groups=outputs + 1, favorable=0)
    network = module(data, outputs, outputs, ending)
    if source == "onnx":
        axes = {"input_names": ["x"], "dynamic_axes": {"x": {0: "rows"}}}
        network = exported(network, tmp_path / "a.onnx", **axes)
    assert 0 < assert_sound(wrapped(network, data, threshold=threshold), data, tolerance) < 1


def test_a_module_of_the_users_own_class():
    class Own(nn.Module):
        def __init__(self, skip=False):
            super().__init__()
            self.first, self.last, self.skip = network[:3], network[4:], skip

        def forward(self, rows):
            hidden = nn.functional.dropout(self.first(rows).relu(), 0.5, self.training)
            return torch.sigmoid(
                self.last(hidden) + rows[:, :1] if self.skip else self.last(hidden)
            ).squeeze(-1)

    data = numbers(0)
    network = module(data, 0, dtype=torch.float64)
    assert assert_sound(wrapped(Own(), data), data) == assert_sound(wrapped(network, data), data)
    assert "no single chain" in fb.certify(wrapped(Own(skip=True), data), data).reason


@pytest.mark.parametrize(("classes", "zipmap"), [(2, True), (3, False)])
def test_a_graph_from_skl2onnx(classes, zipmap):
    from skl2onnx import to_onnx

    data = numbers(3, classes)
    network = MLPClassifier((6, 4), learning_rate_init=0.03, max_iter=30, random_state=0)
    rows = data.features.to_numpy(np.float32)
    model = make_pipeline(StandardScaler(), network).fit(rows, data.labels)
    graph = wrapped(to_onnx(model, rows[:1], options={"zipmap": zipmap}), data)
    assert (pickle.loads(pickle.dumps(graph)).predict(data.features) == model.predict(rows)).all()
    assert assert_sound(graph, data)


def test_ties_and_rounding_are_left_to_the_model():
    """In float32, 2^24 + a + sex loses its last bit, so the weights alone say something else."""
    data = wide(columns=2, levels=12)
    network = nn.Sequential(nn.Linear(3, 1), nn.ReLU(), nn.Linear(1, 1)).requires_grad_(False)
    network[0].weight[:], network[0].bias[:] = torch.tensor([1.0, 0, 1]), 2**24
    network[2].weight[:], network[2].bias[:] = 1, -(2**24) - 4
    assert assert_sound(wrapped(network, data, threshold=0.75, pos_label=1), data)
    assert assert_sound(wrapped(network, data), data, tolerance=0.3)
    assert not assert_sound(wrapped(network.double(), data), data, tolerance=0.3)


def test_a_vast_space_against_a_closed_form():
    """Twins differ where |x0 - x1| is 30, 31 or 32. The other columns cancel out."""
    data = wide(columns=12, levels=100)
    network = nn.Sequential(nn.Linear(13, 5), nn.ReLU(), nn.Linear(5, 1)).requires_grad_(False)
    rest = [0, 0, *range(1, 11), 0]
    rows = [[1, -1] + [0] * 11, [-1, 1] + [0] * 11, [0] * 12 + [1], rest, rest]
    network[0].weight[:], network[0].bias[:] = torch.tensor(rows), 0
    network[2].weight[:], network[2].bias[:] = torch.tensor([1, 1, 3, 0.25, -0.25]), -32.5
    result = fb.certify(wrapped(network, data), data, max_seconds=None)
    assert result.method == "network"
    assert result.lower <= 2 * (70 + 69 + 68) / 100**2 <= result.upper < result.lower + 1e-9


@pytest.mark.parametrize(
    ("layer", "reason"),
    [
        (nn.Tanh(), "its Tanh is no linear layer or ReLU"),
        (nn.Sigmoid(), "its sigmoid is not its last step"),
        (nn.LeakyReLU(), "its LeakyReLU is no linear layer or ReLU"),
    ],
)
def test_another_network_is_not_read(layer, reason):
    data = numbers(0)
    network = module(data, 0)
    network[3] = layer
    result = fb.certify(wrapped(network, data, threshold=0.5), data)
    assert (result.method, reason in result.reason) == ("enumeration", True)


def test_a_hook_is_not_read_past():
    data = numbers(0)
    network = module(data, 0)
    network[2].register_forward_hook(lambda layer, rows, output: output.clamp(max=1000))
    assert "hook" in fb.certify(wrapped(network, data), data).reason


def test_a_hook_on_all_modules_is_not_read_past():
    data = numbers(0)
    with nn.modules.module.register_module_forward_hook(lambda layer, rows, output: None):
        assert "hook" in fb.certify(wrapped(module(data, 0), data), data).reason


def test_a_call_that_does_more_than_forward_is_not_read_past():
    class Own(nn.Module):
        def forward(self, rows):
            return self.layer(rows)

        def __call__(self, rows):
            return super().__call__(rows) + 100 * (rows == torch.tensor([7, 91, 1])).all(1, True)

    data, network = wide(columns=2, levels=100), Own()
    network.layer = nn.Linear(3, 1).requires_grad_(False)
    network.layer.weight[:], network.layer.bias[:] = torch.tensor([1.0, 0, 0]), -49.5
    result = fb.certify(wrapped(network, data), data)
    assert (result.at_least, result.at_most) == (1, 1)


def test_no_proof_rests_on_16_bit_floats():
    class Mixed(nn.Sequential):
        def forward(self, rows):
            with torch.autocast("cpu"):
                return super().forward(rows)

    data = numbers(0)
    for network in (module(data, 0).half(), Mixed(*module(data, 0))):
        assert "16-bit" in fb.certify(wrapped(network, data), data).reason


def graph_of(nodes, outputs, kind="float"):
    return onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 3, "own": 1]>'
        f"graph ({kind}[N, 3] x) => ({outputs}) <float[3, 1] w = {{1, 0, 0}}, "
        f"float[1] b = {{-49.5}}, float[1] one = {{1}}> {{ {nodes} }}"
    )


def test_a_graph_is_read_up_to_the_output_that_is_used():
    layer = "y = MatMul(x, w) z = Add(y, b) p = Sigmoid(z)"
    assert not onnx_chain(graph_of(layer, "float[N, 1] z, float[N, 1] p"), 3).ending
    labeled = f"{layer} q = Sub(one, p) s = Concat<axis=1>(q, p) t = Concat<axis=1>(s, x) "
    with pytest.raises(Unreadable, match="Concat after its sigmoid"):
        onnx_chain(graph_of(labeled + "l = ArgMax<axis=1>(t)", "int64[N, 1] l, float[N, 2] s"), 3)
    with pytest.raises(Unreadable, match=r"own\.Relu is no linear layer"):
        onnx_chain(graph_of("y = own.Relu(x)", "float[N, 3] y"), 3)


def test_a_scaler_rounds_doubles_to_float32():
    nodes = "s = ai.onnx.ml.Scaler<offset=[0.0], scale=[1.0]>(x) y = MatMul(s, w)"
    assert onnx_chain(graph_of(nodes, "float[N, 1] y", "double"), 3).eps == 2**-23


def test_a_share_that_underflows_is_not_0():
    """Only the input of all ones flips, and its chance is 10^-360."""
    frame = pd.DataFrame(np.eye(1000, 120, dtype=int)).add_prefix("x").assign(sex=[0, 1] * 500)
    data, network = fb.Dataset(frame, protected="sex"), nn.Linear(121, 1).requires_grad_(False)
    network.weight[:], network.bias[:] = 1, -120.5
    model = wrapped(nn.Sequential(network, nn.Sigmoid()), data)
    result = fb.certify(model, data, population="pooled", max_seconds=None)
    assert result.at_least <= 1 <= result.at_most
    assert 0 < result.upper < 1e-100


def test_threads_dead_layers_and_a_space_of_one_input():
    data, threads = numbers(1), torch.get_num_threads()
    network = module(data, 1, ending=[nn.Sigmoid()])
    torch.set_num_threads(3)
    try:
        assert assert_sound(wrapped(network, data), data)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(threads)
    alone = fb.Dataset(data.frame, target="y", protected=list(data.features))
    assert assert_sound(wrapped(network, alone), alone) == 1
    network[2].weight.data[:] = -1
    assert not assert_sound(wrapped(network, data), data)


def test_no_proof_rests_on_products_of_fewer_digits():
    data = numbers(0)
    torch.set_float32_matmul_precision("high")
    try:
        assert "fewer digits" in fb.certify(wrapped(module(data, 0), data), data).reason
    finally:
        torch.set_float32_matmul_precision("highest")


def test_the_count_under_a_table_holds_and_is_close():
    rng = np.random.default_rng(0)
    for _ in range(100):
        sizes = rng.integers(1, 9, size=5)
        starts = np.cumsum([0, *sizes])
        lines = [np.sort(rng.normal(size=size)).round(1) for size in sizes[:3]]
        weights, table = rng.random(starts[-1]), rng.normal(size=16 + sizes[3:].sum()).round(1)
        knots = np.linspace([-5] * 3, [5] * 3, 5)
        curves = map(np.interp, lines, knots.T, table[:15].reshape(5, 3).T)
        terms, first = np.hstack([*curves, table[15:-1]]), starts[:-1] + rng.integers(sizes) // 2
        kinds = np.array(list(itertools.product(*map(range, first, starts[1:]))))
        totals, mass = terms[kinds].sum(axis=1) + table[-1], weights[kinds].prod(axis=1)
        box = np.array([first, starts[1:] - 1], dtype=np.int32)
        twice = (np.array([each] * 2) for each in (table, knots, box))
        coarse, fine = positive_shares(*twice, np.array([1, 1e-9]), np.hstack(lines), weights)
        assert max(coarse, fine) <= mass[totals > 1e-12].sum() / mass.sum() + 1e-14
        assert fine >= mass[totals > 0.005].sum() / mass.sum() - 1e-9
