"""PyTorch modules and exported programs, with PyTorch's own run as the oracle."""

import dataclasses
import logging
import warnings
from collections import namedtuple

import numpy as np
import pytest

import ynnviz as yv

torch = pytest.importorskip("torch")
pytest.importorskip("onnxscript")
nn, F = torch.nn, torch.nn.functional


def module_of(forward, **parts):
    module = type("Net", (nn.Module,), {"forward": forward})()
    for name, part in parts.items():
        setattr(module, name, part)
    return module


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected.detach().numpy(), rtol=1e-4, atol=1e-5)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.bn1, self.relu = nn.Conv2d(3, 3, 3, padding=1), nn.BatchNorm2d(3), nn.ReLU()
        self.fc, self.drop = nn.Linear(8, 8), nn.Dropout()

    def forward(self, x):
        print("chatter")
        warnings.warn("chatter", stacklevel=1)
        self.last = self.relu(self.bn1(self.conv1(x)))
        return self.relu(self.drop(self.fc(self.last)) + x)


def test_a_module_keeps_its_layers_and_is_left_as_it_was(capfd, recwarn):
    torch.manual_seed(0)
    net = module_of(lambda self, image: self.layer2(image), layer2=nn.Sequential(Block(), Block()))
    net.layer2[0].bn1.running_mean.normal_()
    net.layer2[1].fc.eval()
    flags = [part.training for part in net.modules()]
    state = {name: tensor.clone() for name, tensor in net.state_dict().items()}
    x = torch.randn(1, 3, 8, 8)
    graph = yv.load(net, x, shapes={"image": ("N", 3, 8, 8)})

    assert capfd.readouterr() == ("", "")
    assert not recwarn.list
    assert logging.root.manager.disable == logging.NOTSET
    assert flags == [part.training for part in net.modules()]
    assert all(torch.equal(state[name], tensor) for name, tensor in net.state_dict().items())
    assert not hasattr(net.layer2[0], "last")
    assert repr(graph) == "<Graph: 12 operators, image f32[N,3,8,8] -> output f32[N,3,8,8]>"
    nodes = graph.engine.nodes[6:]
    assert [node.name for node in nodes] == [
        f"layer2.1.{name}" for name in ("conv1", "bn1", "relu", "fc", "add", "relu_1")
    ]
    assert (nodes[3].operator.label, nodes[3].inputs[1].name) == ("dense", "layer2.1.fc.weight")
    assert nodes[1].source.line.text == "self.last = self.relu(self.bn1(self.conv1(x)))"
    assert graph.schedule().engine.program.sizes == {"N": 1}
    batches = [x, torch.randn(3, 3, 8, 8)]
    expected = [net.eval()(batch) for batch in batches]
    net.layer2[0].fc.weight.data.zero_()  # The graph has its own copy.
    for batch, wanted in zip(batches, expected, strict=True):
        assert_close(graph.evaluate(image=batch)["output"], wanted)


Pair = namedtuple("Pair", "low high")


@dataclasses.dataclass
class Result:
    total: object
    states: tuple
    pair: Pair
    x: object
    missing: object = None


def test_nested_arguments_and_results_are_named():
    def forward(self, x, state, scale=1.0, mask=None, **extra):
        total = x * scale + state[0] + state[1]["h"] + extra["shift"]
        return Result(total, (total, [total.relu()]), Pair(total.min(), total.max()), x)

    x = torch.arange(4.0, requires_grad=True)
    graph = yv.load(module_of(forward), {"shift": np.ones(4), "x": x, "state": (x, {"h": x}), "scale": 3.0})
    assert list(graph.inputs) == ["x", "state_0", "state_1_h", "shift"]
    assert list(graph.outputs) == ["total", "states_0", "states_1_0", "pair_low", "pair_high", "x_out"]
    feeds = dict(zip(graph.inputs, ([1, 2, 3, 4], [10] * 4, [-100] * 4, [0.5] * 4), strict=True))
    results = graph.evaluate(feeds)
    assert results["states_0"].tolist() == [-86.5, -83.5, -80.5, -77.5]
    assert (results["pair_high"], results["x_out"].tolist()) == (-77.5, [1, 2, 3, 4])


def test_sizes_that_take_another_path_are_refused():
    def forward(self, x):
        x = x * 2 if x.shape[0] == 1 else x
        return x + 1 if x.shape[1] > 4 and x.shape[1] % 2 == 0 else x

    graph = yv.load(module_of(forward), torch.ones(2, 6), shapes={"x": ("N", "T")})
    assert graph.evaluate(x=np.ones((3, 8)))["output"].tolist() == [[2] * 8] * 3
    for shape, size in {(1, 6): "N = 1", (2, 4): "T = 4", (2, 7): "T = 7"}.items():
        for run in (graph.evaluate, graph.optimize().graph.evaluate):
            with pytest.raises(yv.ShapeError, match=f"holds only where.*{size}"):
                run(x=np.ones(shape))


def test_a_size_that_the_model_fixes_names_its_line():
    def forward(self, x):
        return x * int(x.shape[0])

    with pytest.raises(yv.ArgumentError, match=r"(?s)cannot be N.*test_modules.py:\d+: return x \* int"):
        yv.load(module_of(forward), torch.ones(3, 2), shapes={"x": ("N", 2)})


def test_attention_of_every_form():
    def forward(self, q, k, mask):
        attend, heads = F.scaled_dot_product_attention, k.view(2, 5, 2, 4).transpose(1, 2)
        return (
            attend(q, k, k, mask),
            attend(q, k, k, mask[:, :1].float(), scale=0.3),
            attend(q, k[:, :1], k[:, :1], is_causal=True, enable_gqa=True),
            attend(q[0], k[0], k[0]),
            attend(q, k[:1], k[:1], mask),
            attend(q[None], k[None, :, :1], k[None, :, :1], is_causal=True, enable_gqa=True),
            attend(heads, heads, heads, self.bias).transpose(1, 2).reshape(2, 5, 8),
            attend(heads, heads, heads).transpose(1, 2).contiguous().view(2, 5, 8),
            attend(heads, heads, heads).transpose(1, 2).view(2, 5, 8),
            F.rms_norm(q, (4,)),
        )

    torch.manual_seed(0)
    example = (torch.randn(2, 2, 3, 4), torch.randn(2, 2, 5, 4), torch.rand(3, 5) < 0.7)
    net = module_of(forward, bias=nn.Parameter(torch.randn(1, 2, 5, 5)))
    graph = yv.load(net, example)
    assert [node.operator.label for node in graph.engine.nodes].count("attention") == 5
    results = graph.evaluate(dict(zip(graph.inputs, example, strict=True)))
    for found, expected in zip(results.values(), net(*example), strict=True):
        assert_close(found, expected)


def test_one_item_of_a_free_axis_broadcasts(tmp_path):
    def forward(self, x):
        return (
            x - x[:, :1],
            torch.where(x[:, -1:] > 0, x, x[:1]),
            x[:, :1].expand(-1, x.shape[1], -1),
            x @ x[:1].mT,
            F.max_pool1d(x.mT, 2, return_indices=True)[1],
        )

    net = module_of(forward)
    graph = yv.load(net, torch.randn(2, 8, 3), shapes={"x": ("N", "T", 3)})
    graph.save(tmp_path / "net.onnx")
    x = torch.randn(3, 5, 3)
    for run in (graph.compile(threads=1).run, yv.load(tmp_path / "net.onnx").optimize().graph.evaluate):
        for found, expected in zip(run(x=x).values(), net(x), strict=True):
            assert_close(found, expected)


def test_a_line_of_the_tracer_is_never_blamed():
    net = module_of(lambda self, x: x + torch.linspace(0, 1, x.shape[0]))
    with pytest.raises(yv.ArgumentError, match="holds only for 8") as caught:
        yv.load(net, torch.ones(8), shapes={"x": ("T",)})
    assert "torch/" not in str(caught.value)


def test_embedding_bags():
    def forward(self, ids, offsets, weights):
        return (
            F.embedding_bag(ids, self.table, offsets),
            F.embedding_bag(ids, self.table, offsets.int(), mode="max", padding_idx=2),
            F.embedding_bag(ids, self.table, offsets, mode="mean", padding_idx=-1),
            F.embedding_bag(ids, self.table, offsets, mode="sum", per_sample_weights=weights),
            F.embedding_bag(ids, self.table, offsets, include_last_offset=True),
            F.embedding_bag(torch.stack([ids, ids // 2]), self.table),
        )

    net = module_of(forward, table=nn.Parameter(torch.randn(6, 4)))
    example = (torch.tensor([1, 2, 3, 4]), torch.tensor([0, 1, 4]), torch.rand(4))
    graph = yv.load(net, example, shapes={"ids": ("L",), "offsets": ("B",), "weights": ("L",)})
    given = (torch.tensor([2, 5, 0, 2, 1, 5, 3]), torch.tensor([0, 1, 1, 2, 7]), torch.rand(7))
    results = graph.compile(threads=1).run(dict(zip(graph.inputs, given, strict=True)))
    for found, expected in zip(results.values(), net(*given), strict=True):
        assert_close(found, expected)


def test_a_complex_input_has_a_last_axis_of_two():
    net = module_of(lambda self, z: (z * z).abs().sum(1))
    example, z = (torch.randn(rows, 2, dtype=torch.complex64) for rows in (2, 3))
    graph = yv.load(net, example, shapes={"z": ("N", 2)})
    assert_close(graph.evaluate(z=torch.view_as_real(z))["output"], net(z))
    program = yv.load(torch.export.export(net, (z,)))
    assert_close(program.evaluate(z=torch.view_as_real(z))["output"], net(z))


def test_functions_keep_their_precision_at_the_extremes(tmp_path):
    def forward(self, x):
        return (
            x.log1p(),
            x.expm1(),
            F.logsigmoid(x),
            torch.logaddexp(x, x[:, None]),
            torch.atan2(x, x[:, None]),
            torch.arange(3).log1p(),
            torch.atan2(torch.arange(7), x),
            x.logcumsumexp(0),
            (x[1:] * x[1:, None]).logcumsumexp(-1),
            x.clamp(max=9).erfc(),
            (x[2] * -2.01).erfc(),
            torch.special.erfcx(x[2:]),
            torch.complex(x[1:], torch.zeros(6)).angle(),
        )

    net, x = module_of(forward), torch.tensor([-torch.inf, -200, -1, 0, 1e-9, 30, 200])
    graph = yv.load(net, x)
    graph.save(tmp_path / "net.onnx")
    for run in (graph.compile(threads=1).run, yv.load(tmp_path / "net.onnx").evaluate):
        for found, expected in zip(run(x=x).values(), net(x), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-30)


def test_options_that_the_exporter_drops():
    def forward(self, x, index):
        return (
            x.scatter_reduce(1, index, x * 2, "mean"),
            x.scatter_reduce(1, index, x * 2, "mean", include_self=False),
            x.scatter_reduce(1, index, x * 2, "amax"),
            index.scatter_reduce(1, index, -index - 4, "mean"),
            F.avg_pool2d(x[None], 2, padding=1, count_include_pad=False, divisor_override=3),
            F.avg_pool2d(x[None], (1, 3), 2, ceil_mode=True),
            F.avg_pool3d(x[None, None], (1, 2, 2), divisor_override=1),
            x * torch.hamming_window(4),
            torch.logaddexp2(x * 500, x),
            (x > 0) + (x < -1),
        )

    net, example = module_of(forward), (torch.randn(2, 4), torch.tensor([[0, 0, 0, 2], [1, 3, 1, 3]]))
    results = yv.load(net, example).evaluate(x=example[0], index=example[1])
    for found, expected in zip(results.values(), net(*example), strict=True):
        assert_close(found, expected)


def test_an_exported_program():
    net = module_of(lambda self, X, k: {"scores": self.fc(X) * k, "none": None}, fc=nn.Linear(4, 2))
    rows = torch.export.Dim("rows", max=9)
    program = torch.export.export(net, (torch.ones(5, 4), 3), dynamic_shapes=({0: rows}, None))
    graph = yv.load(program, shapes={"X_0": "N"})
    assert repr(graph) == "<Graph: 2 operators, X f32[N,4] -> scores f32[N,2]>"
    assert graph.engine.nodes[0].name == "fc"
    assert graph.schedule().engine.program.sizes == {"N": 5}
    x = torch.randn(1, 4)
    assert_close(graph.evaluate(X=x)["scores"], net(x, 3)["scores"])
    with pytest.raises(yv.ShapeError, match="N = 10"):
        graph.evaluate(X=np.ones((10, 4)))
    with pytest.raises(yv.ArgumentError, match="axis 1 of input 'X' cannot be F"):
        yv.load(program, shapes={"X": ("N", "F")})


def test_failures_name_the_users_line():
    def branching(self, x):
        return x if x.sum() > 0 else -x

    def forward(self, x):
        return torch.special.zeta(x, x)

    for method, text in ((branching, "return x if x.sum.*torch.cond"), (forward, "return torch.special")):
        with pytest.raises(
            yv.UnsupportedError, match=rf"(?s)export Net.*test_modules.py:\d+: {text}"
        ) as caught:
            yv.load(module_of(method), torch.ones(2))
        assert len(str(caught.value)) < 800
    wrong = module_of(lambda self, x: self.fc(x), fc=nn.Linear(4, 2))
    with pytest.raises(yv.ArgumentError, match=r"(?s)fails on the example.*self.fc\(x\).*1x3 and 4x2"):
        yv.load(wrong, torch.ones(1, 3))
    assert wrong.training
    with pytest.raises(yv.ArgumentError, match=r"(?s)fails on the example.*same dtype"):
        yv.load(wrong, torch.ones(1, 4).double())
    with pytest.raises(yv.ArgumentError, match="lazy layers"):
        yv.load(nn.LazyLinear(2), torch.ones(1, 4))
    with pytest.raises(yv.ArgumentError, match="'weight' is on the meta device"):
        yv.load(nn.Linear(4, 2, device="meta"), torch.ones(1, 4, device="meta"))


@pytest.mark.parametrize(
    ("example", "options", "text"),
    [
        (None, {}, "needs an example"),
        ({"input": torch.ones(4), "y": 1}, {}, r"does not fit Linear.forward\(input\)"),
        ("text", {}, "holds no tensor"),
        (torch.ones(2, 4), {"shapes": {"x": (1, 4)}}, "no input 'x'"),
        (torch.ones(2, 4), {"shapes": {"input": ("N", "N")}}, "N is both 2 and 4"),
    ],
)
def test_mistakes_are_refused_before_the_export(example, options, text):
    with pytest.raises(yv.ArgumentError, match=text):
        yv.load(nn.Linear(4, 2), example, **options)


def test_a_recurrent_layer_keeps_a_free_length():
    torch.manual_seed(0)
    lstm = nn.LSTM(3, 4)
    graph = yv.load(lstm, torch.randn(5, 2, 3), shapes={"input": ("T", "N", 3)})
    layers = [node for node in graph.engine.nodes if node.operator.label == "lstm"]
    assert [node.inputs[1].data.shape for node in layers] == [(1, 16, 3)]
    x = torch.randn(7, 1, 3)
    y, (hidden, cell) = lstm(x)
    for found, expected in zip(graph.evaluate(input=x).values(), (y, hidden, cell), strict=True):
        assert_close(found, expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [True, False])
def test_a_file_that_the_user_exported(dynamo, tmp_path):
    net, x = nn.Sequential(nn.Sequential(Block())).eval(), torch.randn(1, 3, 8, 8)
    torch.onnx.export(net, (x,), tmp_path / "net.onnx", dynamo=dynamo, input_names=["x"], verbose=not dynamo)
    graph = yv.load(tmp_path / "net.onnx")
    inside = ("conv1", "relu", "fc.matmul", "fc", "add", "relu_1")
    assert [node.name for node in graph.engine.nodes] == [f"0.0.{name}" for name in inside]
    assert graph.engine.nodes[1].source.line.file == "test_modules.py"
    net(x)
    assert_close(graph.inspect(x=x)["relu" if dynamo else "/0/0.0/relu/Relu_output_0"], net[0][0].last)
