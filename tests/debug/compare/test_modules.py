"""A PyTorch module as the reference."""

import copy
import io
import warnings

import numpy as np
import pytest

import ynnviz as yv

torch = pytest.importorskip("torch")
nn = torch.nn

from tests.debug.modules import PLANTERS, layers_that_run, settled  # noqa: E402


class Block(nn.Module):
    """It has an in-place sum, an in-place ReLU that is called twice, and dropout before a function."""

    def __init__(self):
        super().__init__()
        self.conv1, self.conv2 = (nn.Conv2d(4, 4, 3, padding=1, bias=False) for _ in range(2))
        self.bn1, self.bn2 = nn.BatchNorm2d(4), nn.BatchNorm2d(4)
        self.relu, self.drop, self.squash = nn.ReLU(inplace=True), nn.Dropout(0.3), torch.tanh

    def forward(self, x):
        y = self.drop(self.bn2(self.conv2(self.squash(self.relu(self.bn1(self.conv1(x)))))))
        y += x
        return self.relu(y)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.block = nn.Conv2d(3, 4, 3, padding=1), Block()
        self.norm, self.act, self.head, self.unused = nn.LayerNorm(4), nn.GELU(), nn.Linear(4, 5), nn.Tanh()

    def forward(self, image):
        y = self.block(self.stem(image)).flatten(2).transpose(1, 2)
        self.unused(y)
        return self.head(self.act(self.norm(y)))


IMAGES = [torch.randn(1, 3, 6, 6, generator=torch.Generator().manual_seed(seed)) for seed in range(2)]


@pytest.fixture(scope="module")
def net():
    torch.manual_seed(0)
    return settled(Net(), torch.randn(8, 3, 6, 6))


@pytest.fixture(scope="module")
def graph(net):
    return yv.load(net, IMAGES[0])


@pytest.fixture(scope="module")
def folded(net):
    """From the TorchScript exporter, which folds the batch norms, under another name for the input."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(net, (IMAGES[0],), file, dynamo=False, input_names=["pixels"])
    return yv.load(file.getvalue())


def test_healthy_pairs_have_no_culprit(net, graph, folded):
    feeds = [{"image": image} for image in IMAGES]
    assert not any(node.operator.label == "batch_norm" for node in folded.engine.nodes)
    for other in (graph, folded, graph.optimize().graph, graph.to_fp16(), graph.quantize(feeds)):
        result = yv.compare(net, other, IMAGES)
        assert (result.culprit, result.error < 0.2) == (None, True), result.summary
    assert yv.compare(folded, net, {"pixels": IMAGES[0].numpy()}).error < 1e-5
    paired = [layer.other for layer in yv.compare(net, graph, feeds).layers]
    assert {"block.relu", "block.relu (call 2)", "block.bn1", "head"} <= set(paired)


@pytest.mark.parametrize("plant", PLANTERS, ids=lambda plant: plant.__name__)
@pytest.mark.parametrize("export", ["graph", "folded"])
def test_planted_faults_are_named_by_module_path(net, plant, export, request):
    for seed in range(6):
        faulty = copy.deepcopy(net)
        layers = layers_that_run(faulty, IMAGES[0])
        del layers["unused"]
        path = plant(faulty, layers, np.random.default_rng(seed))
        result = yv.compare(faulty, request.getfixturevalue(export), IMAGES[1])
        assert result.culprit == path, seed
        assert result[path] is result.fault


def test_an_activation_that_was_taken_out_is_named_although_a_reshape_repeats_its_input():
    class Reshaping(nn.Module):
        def forward(self, x):
            return (x * 2).view(1, 3, 4)

    module = nn.Sequential(Reshaping(), nn.SiLU(), nn.Linear(4, 2)).eval()
    graph = yv.load(module, x := torch.randn(3, 4))
    module[1] = nn.Identity().eval()
    assert yv.compare(module, graph, x).suspects == ["1"]


def test_a_fault_in_a_modules_own_code_is_charged_to_it(net, graph):
    faulty = copy.deepcopy(net)
    faulty.block.squash = torch.sigmoid
    assert yv.compare(faulty, graph, IMAGES).suspects == ["block"]


@pytest.mark.parametrize("export", ["graph", "folded"])
def test_three_unlike_faults_are_mended(net, export, request):
    faulty = copy.deepcopy(net)
    faulty.block.conv1.weight.data[1] *= -1
    faulty.norm.eps, faulty.act = 0.1, nn.SiLU().eval()
    mended = yv.compare(faulty, request.getfixturevalue(export), IMAGES).repair()
    causes = [(step.name, step.cause) for step in mended.steps]
    assert causes == [
        ("block.conv1", "wrong weights"),
        ("norm", "different settings"),
        ("act", "different activation"),
    ]
    (result,) = mended.evaluate(dict.fromkeys(mended.inputs, IMAGES[0])).values()
    np.testing.assert_allclose(result, faulty(IMAGES[0]).detach(), atol=1e-5)


def test_an_epsilon_too_small_to_pass_the_allowance_is_still_named(net, graph):
    faulty = copy.deepcopy(net)
    faulty.block.bn1.eps = 1.2e-5
    result = yv.compare(faulty, graph, IMAGES)
    assert (result.culprit, result.fault.own < 1e-4) == ("block.bn1", True)


def test_the_module_is_left_as_it_was(net, graph):
    module = copy.deepcopy(net).train()
    before, random = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    result = yv.compare(module, graph, IMAGES)
    assert (result.culprit, result.diagnosis.cause) == ("block.bn1", "training mode")
    assert result.diagnosis.output_after < 1e-5
    assert torch.equal(random, torch.get_rng_state())
    assert "eval()" in result.draw().html
    module.head = nn.Linear(3, 3)
    with pytest.raises(yv.ArgumentError, match="fails on the example"):
        yv.compare(module, graph, IMAGES)
    state = module.state_dict()
    assert all(torch.equal(state[name], old) for name, old in before.items() if "head" not in name)
    assert module.block.bn1.training
    assert not any(part._forward_hooks or part._forward_pre_hooks for part in module.modules())


def test_a_quantized_graph_is_diagnosed_against_the_module(net, graph):
    narrow = graph.quantize([{"image": image / 5} for image in IMAGES])
    result = yv.compare(net, narrow, IMAGES)
    assert result.culprit is not None
    mended = result.repair()
    assert (mended.remaining, mended.after < mended.before / 4) == ([], True)


def test_mistakes(net, graph):
    for samples, message in [
        ([], "empty"),
        ((IMAGES[0], IMAGES[1]), "the graph reads"),
        (torch.ones(1, 3, 7, 7), "shape"),
    ]:
        with pytest.raises(yv.Error, match=message):
            yv.compare(net, graph, samples)
    with pytest.raises(yv.Error, match="one of the two sides"):
        yv.compare(net, net, IMAGES)
