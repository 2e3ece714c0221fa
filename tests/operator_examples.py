"""One use of each operator, with its inputs' types, for the operator reference."""

from ynncore.graph.node import Body, TensorType, Value
from ynncore.graph.quantization import Quantization
from ynncore.ir.expr import Op, Symbol, Var
from ynncore.ir.types import DType
from ynncore.ops.composing.bundle import Bundle
from ynncore.ops.control.building import Iteration, branches, loop
from ynncore.ops.dynamic import compaction, sorting
from ynncore.ops.dynamic.reading import Assuming, Element, ReadSizes, Stretch
from ynncore.ops.dynamic.sizes import DataSizes
from ynncore.ops.dynamic.suppression import NonMaxSuppression
from ynncore.ops.movement import indexing, layout, scatter, selection, shaping
from ynncore.ops.movement.densify import Densify
from ynncore.ops.movement.sources import Iota, Sizes
from ynncore.ops.pointwise import activations, trigonometric
from ynncore.ops.pointwise.elementwise import Clamp, Convert, Math, Reinterpret, Where
from ynncore.ops.products.contraction import Dot, Reduction
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.deconvolution import Deconv
from ynncore.ops.products.determinant import Det
from ynncore.ops.products.einsum import Diagonal, Einsum
from ynncore.ops.products.linear import Dense, Matmul
from ynncore.ops.products.sparse import SparseConv, SparseDot
from ynncore.ops.quantized import blocks, convert, dynamic, products, rounding
from ynncore.ops.quantized.packed import DequantizePacked
from ynncore.ops.quantized.wrapper import Quantized
from ynncore.ops.sequences.recurrent import Gru, Lstm, Rnn
from ynncore.ops.sequences.spectra import Dft, MelWeightMatrix, Stft
from ynncore.ops.spatial.deformable import DeformConv
from ynncore.ops.spatial.folding import Col2Im
from ynncore.ops.spatial.pooling import ArgmaxPool, AveragePool, LpPool, MaxPool, Unpool
from ynncore.ops.spatial.regions import MaxRoiPool, RoiAlign
from ynncore.ops.spatial.resize import Resample, Resize
from ynncore.ops.spatial.sampling import DeformedWindows, GridSample
from ynncore.ops.statistics import channel_norms, random, reductions
from ynncore.ops.statistics.normalization import BatchNorm, Hardmax, LayerNorm, LogSoftmax, RmsNorm, Softmax
from ynncore.ops.transformer.attention import Attention
from ynncore.ops.transformer.cache import AppendToCache
from ynncore.ops.transformer.rope import Rope

N, H, W = map(Symbol, "NHW")
VECTOR, MATRIX, PICTURES = "f32[N]", "f32[N,C]", "f32[N,H,W,8]"
STEPS = ((2, 2), (1, 1))
SCALES = Quantization(0.25, 3)
ROWS = Value(TensorType(DType.F32, (N, Symbol("C"))), "rows")
COUNT, ELEMENT = Symbol("count"), Var("element", None, DType.INDEX)
SPARSE_ROWS = "f32[20] i32[20] i32[4] i32[4]"

_PRIMITIVES = list(Op)
_FIRST_UNARY = _PRIMITIVES.index(Op.NOT)


def _scalar_example(op):
    count = 3 if op is Op.FMA else 2 if _PRIMITIVES.index(op) < _FIRST_UNARY else 1
    on_bits = op in (Op.AND, Op.OR, Op.XOR, Op.NOT, Op.SHL, Op.SHR, Op.LEADING_ZEROS, Op.POPCOUNT)
    return Math(op), ("i32[N] " if on_bits else "f32[N] ") * count


def _if_example():
    def branch(op):
        return lambda sizes: [Math(op)(ROWS)]

    condition = Value(TensorType(DType.BOOL, ()), "condition")
    return branches(condition, branch(Op.EXP), branch(Op.NEG), [ROWS], DataSizes()).operator


def _loop_example():
    def iterate(sizes, number, state):
        return Iteration(None, [Math(Op.TANH)(*state)])

    return loop(2, None, [ROWS], iterate, [], DataSizes()).operator


FAMILIES = {
    "Scalar primitives": list(map(_scalar_example, _PRIMITIVES)),
    "Elementwise formulas": [
        (Clamp(-1, 1), VECTOR),
        (Convert(DType.I8), VECTOR),
        (Where(), "bool[N,1] f32[N,C] f32[C]"),
        (activations.Prelu(), "f32[N,C] f32[C]"),
        (activations.SquaredDifference(), "f32[N,C] f32[C]"),
        (activations.Polynomial((1, 2, 3)), VECTOR),
        (activations.LeakyRelu(), VECTOR),
        (activations.ThresholdedRelu(), VECTOR),
        (activations.ScaledTanh(), VECTOR),
        (activations.Elu(), VECTOR),
        (activations.Selu(), VECTOR),
        (activations.Celu(), VECTOR),
        (activations.Gelu(), VECTOR),
        (activations.HardSigmoid(), VECTOR),
        (activations.Hardswish(), VECTOR),
        (activations.Swish(), VECTOR),
        (activations.Softplus(), VECTOR),
        (activations.Softsign(), VECTOR),
        (activations.Mish(), VECTOR),
        (activations.Sign(), VECTOR),
        (activations.Square(), VECTOR),
        (activations.Rsqrt(), VECTOR),
        (activations.Reciprocal(), VECTOR),
        (activations.ApproxTanh(), VECTOR),
        (activations.ApproxErf(), VECTOR),
        (activations.RoundToBf16(), VECTOR),
        (activations.IsNan(), VECTOR),
        (activations.IsInf(), VECTOR),
        (trigonometric.Asin(), VECTOR),
        (trigonometric.Acos(), VECTOR),
        (trigonometric.Atan(), VECTOR),
        (trigonometric.Sinh(), VECTOR),
        (trigonometric.Cosh(), VECTOR),
        (trigonometric.Asinh(), VECTOR),
        (trigonometric.Acosh(), VECTOR),
        (trigonometric.Atanh(), VECTOR),
        (Reinterpret(DType.I32), VECTOR),
    ],
    "Products": [
        (Dot(("m", "k"), ("k", "n"), ("m", "n")), "f32[M,K] f32[K,N]"),
        (Matmul(), "f32[B,M,K] f32[K,N]"),
        (Dense(), "f32[N,8] f32[4,8] f32[4]"),
        (Conv(*STEPS, "same"), f"{PICTURES} f32[4,3,3,8] f32[4]"),
        (Deconv(*STEPS, "same"), f"{PICTURES} f32[4,4,4,8] f32[4]"),
        (Einsum("bik,bjk->bij"), "f32[B,I,K] f32[B,J,K]"),
        (DeformConv(*STEPS), "f32[N,8,5,5] f32[4,8,3,3] f32[N,18,2,2]"),
        (Det(), "f32[N,2,2]"),
        (Attention(), "f32[N,2,S,8] f32[N,2,T,8] f32[N,2,T,4]"),
        (SparseDot(), f"f32[N,P,8] {SPARSE_ROWS}"),
        (SparseConv(), f"{PICTURES} {SPARSE_ROWS}"),
    ],
    "Sequences": [
        (Rnn(), "f32[T,N,C] f32[1,2,C] f32[1,2,2]"),
        (Gru(), "f32[T,N,C] f32[1,6,C] f32[1,6,2]"),
        (Lstm(), "f32[T,N,C] f32[1,8,C] f32[1,8,2]"),
        (Dft(), "f32[N,8,2]"),
        (Stft(8, 4), "f32[N,20,1] f32[8]"),
        (MelWeightMatrix(4, 16), "f32[] f32[] f32[]"),
        (indexing.ReverseSequence(), "f32[T,N] i64[N]"),
    ],
    "Pooling and resizing": [
        (MaxPool(*STEPS, window=(3, 3)), PICTURES),
        (AveragePool(*STEPS, "same", window=(3, 3)), PICTURES),
        (ArgmaxPool(*STEPS, window=(2, 2)), PICTURES),
        (Unpool((2,), (2,), (2 * W,)), "f32[1,W,8] i64[1,W,8]"),
        (Resize((1, 2), (2 * H, 2 * W)), PICTURES),
        (Resample(0, 8), "f32[4]"),
        (LpPool(*STEPS, window=(3, 3)), PICTURES),
        (GridSample(), "f32[N,C,W] f32[N,P,1]"),
        (DeformedWindows((3,), (1,), (1,), (0,)), "f32[N,C,8] f32[N,3,6]"),
        (RoiAlign((2, 2), samples=1), "f32[N,C,H,W] f32[K,4] i64[K]"),
        (MaxRoiPool((2, 2)), "f32[N,C,H,W] f32[K,5]"),
        (Col2Im((5,), (3,), (2,), (1,), ((0, 0),)), "f32[N,6,2]"),
    ],
    "Reductions": [
        *((Reduction(op, (1,)), MATRIX) for op in (Op.ADD, Op.MUL, Op.MIN, Op.MAX)),
        (reductions.Mean((1,)), MATRIX),
        (reductions.SumSquared((1,)), MATRIX),
        (reductions.MeanSquared((1,)), MATRIX),
        (reductions.Variance((1,)), MATRIX),
        (reductions.MinMax((1,)), MATRIX),
        *((reductions.ArgReduction(op, (1,)), MATRIX) for op in (Op.MIN, Op.MAX)),
        (reductions.Cumsum(1), MATRIX),
        (reductions.Cumprod(1), MATRIX),
    ],
    "Normalization and embedding": [
        (Softmax(), MATRIX),
        (LogSoftmax(), MATRIX),
        (Hardmax(), MATRIX),
        (LayerNorm(), "f32[N,C] f32[C] f32[C]"),
        (RmsNorm(), "f32[N,C] f32[C]"),
        (BatchNorm(), "f32[N,C] f32[C] f32[C] f32[C] f32[C]"),
        (channel_norms.GroupNorm(2), "f32[N,8,H,W] f32[8] f32[8]"),
        (channel_norms.InstanceNorm(), "f32[N,8,H,W] f32[8] f32[8]"),
        (channel_norms.LocalResponseNorm(3), "f32[N,8,H,W]"),
        (channel_norms.LpNormalize(), MATRIX),
        (Rope(), "f32[N,T,8] f32[T,4] f32[T,4]"),
    ],
    "Layout": [
        (indexing.Copy(), MATRIX),
        (layout.Reshape((-1, 2)), "f32[N,6]"),
        (shaping.ExpandDims((1,)), MATRIX),
        (shaping.Squeeze((1,)), "f32[N,1,C]"),
        (shaping.FuseDims(1), PICTURES),
        (shaping.SplitDim(1, (-1, 2)), MATRIX),
        (layout.Transpose((1, 0)), MATRIX),
        (layout.Broadcast((4, N)), VECTOR),
        (indexing.Tile((3,)), VECTOR),
        (layout.Slice((1,), (3,), (2,)), "f32[8]"),
        (layout.Pad(((1, 2),)), VECTOR),
        (indexing.BorderPad(((1, 2),), "reflect"), "f32[8]"),
        (layout.Concatenate(0), "f32[N] f32[M]"),
        (shaping.Stack(), "f32[N] f32[N]"),
        (shaping.Split(1, 2), "f32[N,8]"),
        (layout.Stencil((0,), (3,), (2,), (1,)), VECTOR),
        (shaping.DepthToSpace(2), PICTURES),
        (shaping.SpaceToDepth(2), PICTURES),
        (Diagonal(("i", "i"), ("i",)), "f32[N,N]"),
        (selection.Trilu(), MATRIX),
    ],
    "Indices and sizes": [
        (indexing.Gather(), "f32[100,C] i64[N]"),
        (selection.GatherElements(1), "f32[N,100] i64[N,K]"),
        (selection.GatherNd(), "f32[5,7,C] i64[N,2]"),
        (scatter.DynamicSlice((3,)), "f32[100] i64[1]"),
        (Iota((N, 3)), ""),
        (Sizes((N, 3)), ""),
        (selection.OneHot(5), "f32[N] f32[2]"),
    ],
    "Writing into tensors": [
        (scatter.ScatterElements(1), "f32[N,100] i64[N,K] f32[N,K]"),
        (scatter.ScatterNd("add"), "f32[100,C] i64[N,1] f32[N,C]"),
        (scatter.TensorScatter(), "f32[N,100,C] f32[N,2,C] i64[N]"),
        (scatter.UpdateSlice((1,), (2,)), "f32[8] f32[3]"),
        (scatter.DynamicUpdateSlice(), "f32[100] f32[3] i64[1]"),
    ],
    "Random numbers": [
        (random.RandomUniform((N,), 7), ""),
        (random.RandomNormal((N,), 7), ""),
        (random.Multinomial(4, 7), MATRIX),
    ],
    "Quantization": [
        (convert.Quantize(SCALES), VECTOR),
        (convert.Dequantize(), "qi8[N]"),
        (convert.Requantize(SCALES), "qi8[N]"),
        (Quantized(Dense(), SCALES), "qi8[N,8] qi8[4,8]"),
        (dynamic.QuantizeLinear(), "f32[N,C] f32[] u8[]"),
        (dynamic.DequantizeLinear(), "u8[N,C] f32[] u8[]"),
        (dynamic.DynamicQuantize(), MATRIX),
        (dynamic.DynamicQuantizeLinear(), MATRIX),
        (blocks.QuantizeBlocks(4), "f32[N,8]"),
        (blocks.BlockProduct(Dense(), 4), "i8[N,8] f32[N,2] qi8[4,8]"),
        (products.IntegerProduct(Matmul()), "u8[N,8] i8[8,4] u8[] i8[]"),
        (products.ScaledProduct(Matmul()), "u8[N,8] f32[] u8[] i8[8,4] f32[] i8[] f32[] u8[]"),
        (rounding.Relabel(SCALES), "i8[N]"),
        (rounding.Saturate(DType.I8), VECTOR),
        (rounding.RepeatBlocks(0, 32, 64), "f32[2]"),
        (rounding.Lookup(), "i8[N] f32[256]"),
    ],
    "Sorting, and sizes from data": [
        (sorting.ArgSort(), MATRIX),
        (sorting.Sort(), MATRIX),
        (sorting.TopK(2), MATRIX),
        (compaction.NonZero(COUNT), MATRIX),
        (compaction.Compress(COUNT, 0), "f32[N,C] bool[N]"),
        (compaction.Unique(COUNT), VECTOR),
        (NonMaxSuppression(COUNT), "f32[B,N,4] f32[B,C,N] i64[] bool[]"),
        (ReadSizes((COUNT,), (abs(ELEMENT),), (Element(ELEMENT, 0, (0,)),)), "i64[1]"),
        (AppendToCache(8), "f32[1,2,5,4] f32[1,2,3,4] i64[1]"),
        (Stretch((N, 4)), MATRIX),
        (Assuming(N > 1, "it needs two rows."), MATRIX),
    ],
    "Control flow": [
        (_if_example(), "bool[] f32[N,C]"),
        (_loop_example(), "i64[] bool[] f32[N,C] bool[]"),
    ],
    "From files": [
        (Bundle("bundle", Body.of([ROWS], [Reduction(Op.ADD, (1,))(Math(Op.ABS)(ROWS))])), MATRIX),
        (Densify(), "f32[4,8]"),
        (DequantizePacked("q8_0", (32,)), "u8[34]"),
    ],
}
