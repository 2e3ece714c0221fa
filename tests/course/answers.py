"""For each lesson, a right answer and then wrong ones, and the outputs that its text relies on.

An answer is a cell, or a function that edits the exercise's cell.
"""

_STRIPS = 'mine = wide.split("down", "x", {}).reorder("down", "x.outer", "y", "x.inner")'
_STRIPS += '.compute_at("across", "down", "y")'
_RINGS = _STRIPS + '.store_at("across", "down", "x.outer")'
_BLOCK = "fast = yv.Graph(y=mixed.batch_norm(*statistics).relu() + {})"
_TOP_TWO = "def top_two(a, b):\n    return np.maximum(a[0], b[0]), {}"
_FLIP = "class DarkGround(nn.Module):\n    def forward(self, image):\n        return {}"
_SCALED = "top = {}\nsafe = (v / top).square().sum().sqrt() * top"


def _with_barriers(*lines):
    def edit(source):
        for line in lines:
            source = source.replace(line, f"k.barrier(); {line}")
        return source

    return edit


ANSWERS = {
    "02_shapes": [
        "distances = ((points[:, None] - centres) ** 2).sum(2)",
        "distances = ((points - centres[:, None]) ** 2).sum(2)",
        "distances = abs(points[:, None] - centres).sum(2)",
    ],
    "03_convolution": [
        "pooled = x.stencil(2, (1, 2), stride=2).max((4, 5))",
        "pooled = x.max_pool(2)",
        "pooled = x.stencil(2, (1, 2)).max((4, 5))",
        "pooled = x.stencil(2, (1, 2), stride=2).mean((4, 5))",
    ],
    "04_optimizer": [
        _BLOCK.format("x.conv2d(filters * 0.5)"),
        _BLOCK.format("mixed / 2"),
        _BLOCK.format("x.conv2d(filters * 2)"),
        "fast = mixed",
        "fast = yv.Graph(y=x.conv2d(4, 1))",
    ],
    "05_schedules": [_RINGS.format(4), _RINGS.format(8), _STRIPS.format(4), 'mine = wide.inline("across")'],
    "06_memory": [
        "largest = max(side for side in range(1, 99) if arena_mib(side) <= 4)",
        "largest = 64",
        "largest = 80",
        "largest = 10**9",
    ],
    "07_profiling": [
        "intensity = lambda n: 2 * n * 1280 * 1000 / (4 * (1280 * n + 1280 * 1000 + 1000 * n))",
        "intensity = lambda n: n / 2",
    ],
    "08_quantization": [
        'keep = [f"layer{hidden}", f"layer{hidden + 1}"]',
        'keep = ["layer0", "layer7"]',
        'keep = ["layr3"]',
        'keep = [f"layer{n}" for n in range(8)]',
    ],
    "09_fp16_and_sparsity": [
        _SCALED.format("abs(v).max()"),
        _SCALED.format(1000),
        _SCALED.format("v.max()"),
        "safe = v.square().sqrt()",
    ],
    "10_operators": [
        _TOP_TWO.format("np.maximum(np.minimum(a[0], b[0]), np.maximum(a[1], b[1]))"),
        _TOP_TWO.format("np.maximum(a[1], b[1])"),
        _TOP_TWO.format("np.minimum(a[0], b[0])"),
    ],
    "11_threads": [
        _with_barriers("left[()] = 0", "sums[t] += left"),
        _with_barriers("left[()] = 0"),
        _with_barriers("sums[t] += left"),
    ],
    "12_tokens": ["position = 2018", "position = 4036", "position = 60000"],
    "13_pytorch": [
        _FLIP.format("torch.where(image.mean() > 127, 255 - image, image)"),
        _FLIP.format("image"),
    ],
}

CLAIMS = {
    "01_tour": ["oops", "culprit 'x'"],
    "02_shapes": [
        r"30 \+ 5 = 35",
        r"\(8, 33, 35, 3\) -> \(8, 8, 9, 8\)",
        "does not fit",
        r"4 meets 6|6 meets 4",
    ],
    "03_convolution": [r"edges\[0,3,2,0\] = 16", "equal to conv2d: True", r"\[ ?5 +7 +9 11 13\]"],
    "04_optimizer": [
        "8 operators → 2",
        r"largest difference: \de-0[67]",
        "'conv' is also an output",
        "int32: .* folded",
        "float32: .* kept",
    ],
    "05_schedules": [
        "plain +computes 120 sums across and stores 120",
        "tiles +computes 144 sums across and stores 24",
        "sliding window +computes 120 sums across and stores 36",
    ],
    "06_memory": [r"the peak +13\.\d MiB"],
    "07_profiling": [r"\d%  military uniform", r"dense +0\.4% of the FLOPs"],
    "08_quantization": [
        r"float +\d+% suit",
        r"good +\d+% suit",
        r"bad +\d+% (?!suit)",
        "culprit 'scale",
        r"[5-9]\d% of the elements are clipped",
    ],
    "09_fp16_and_sparsity": [
        r"fp32: 8\d\.\d% military uniform",
        r"fp16: 8\d\.\d% military uniform",
        "culprit 'squares'",
        r"10% zeros: \S+ military uniform",
        r"50% zeros: \S+ (?!military)",
        "60% zeros.: rejected",
        "70% zeros.: accepted",
    ],
    "10_operators": ["out of bounds", "'average' is not associative", r"\[2\.5\].*\[2\.5\]"],
    "11_threads": [
        "race: thread",
        r"\[8\. 7\. 6\. 5\. 4\. 3\. 2\. 1\.\]",
        "divergence",
        "threads would race",
    ],
    "12_tokens": ["Tokyo", "<Attention: 30 layers, 9 heads", r"The same choice at \d+ of 40 tokens"],
    "13_pytorch": [
        "culprit 'middle.act'",
        r"float: (9\d|100)%",
        r"int8: +[1-5]\d%",
        r"float.onnx +3\d\d kB",
        r"mended.onnx +1[01]\d kB, accuracy (9\d|100)%",
    ],
}
