"""Biases, normalization, losses, and recurrent cells that are one op."""

from tfmsg.ops import BATCH_NORM_OPS
from tfmsg.shapes._operands import Operands, Outputs, broadcast, rule
from tfmsg.shapes._patterns import patterns
from tfmsg.shapes._sizes import UNKNOWN, Dim, Shape, Size, replaced


def _channel_axis(n: Operands, rank: int) -> int:
    return 1 if n.text("data_format").startswith("NC") else rank - 1


@rule("BiasAdd BiasAddV1")
def _bias_add(n: Operands) -> Shape:
    shape = n.dims(0, 2)
    (channels,) = n.ranked(1, 1)
    axis = _channel_axis(n, len(shape))
    if shape[axis] == channels:
        return shape
    return replaced(shape, axis, n.merge(shape[axis], channels))


@rule("BiasAddGrad")
def _bias_add_gradient(n: Operands) -> Shape:
    shape = n.shape(0)
    return (UNKNOWN if shape is None else n.dims(0, 2)[_channel_axis(n, len(shape))],)


def _normalized(n: Operands, vectors: range) -> tuple[Shape, tuple[Dim]]:
    """Return the shapes of a batch norm's input and of the per-channel inputs at `vectors`."""
    shape = n.ranked(0, 5 if "D" in n.text("data_format") else 4)
    axis = _channel_axis(n, len(shape))
    channels = shape[axis]
    for index in vectors:
        channels = n.merge(channels, n.ranked(index, 1)[0])
    return replaced(shape, axis, channels), (channels,)


@rule(BATCH_NORM_OPS | {"_FusedBatchNormEx"})
def _batch_norm(n: Operands) -> Outputs:
    # In training, the mean and variance inputs may be empty, so they are not checked. The shape of
    # FusedBatchNormV3's last output depends on the device, so it stays unknown.
    shape, vector = _normalized(n, range(1, 3 if n.flag("is_training") else 5))
    return [shape, vector, vector, vector, vector]


@rule("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3")
def _batch_norm_gradient(n: Operands) -> Outputs:
    # The last two outputs of FusedBatchNormGrad are dummies whose shapes stay unknown: oneDNN's
    # kernel makes them scalars, and the default kernel makes them empty vectors.
    shape, vector = _normalized(n, range(2, 5))
    return [n.merge_shapes([shape, n.shape(1)]), vector, vector]


@rule("Prelu")
def _prelu(n: Operands) -> Shape:
    # Prelu is not a TensorFlow op. It occurs in TensorFlow.js models.
    return broadcast(n.shape(0), n.shape(1))


@rule("SoftmaxCrossEntropyWithLogits")
def _cross_entropy(n: Operands) -> Outputs:
    shape = broadcast(n.shape(0), n.shape(1))
    if shape is None:
        # The logits or the labels have an unknown rank. The two are broadcast together, so a size
        # of 1 in the known one may be larger in the result.
        shape = broadcast(n.shape(0) or n.shape(1) or (), (Size(), Size())) or ()
    return [shape[:1], shape]


@rule("CTCBeamSearchDecoder CTCGreedyDecoder")
def _decode(n: Operands) -> Outputs:
    batch = n.merge(n.ranked(0, 3)[1], n.ranked(1, 1)[0])
    paths = n.number("top_paths", 1)
    counts = [Size() for _ in range(n.output_count() // 3)]
    return [
        *[(k, 2) for k in counts],
        *[(k,) for k in counts],
        *[(2,)] * len(counts),
        (batch, paths),
    ]


@rule("CudnnRNN CudnnRNNV2 CudnnRNNV3")
def _cudnn(n: Operands) -> Outputs:
    given, hidden = n.ranked(0, 3), n.ranked(1, 3)
    width = hidden[2] * (2 if n.text("direction") == "bidirectional" else 1)
    cell = n.shape(2) if n.text("rnn_mode") == "lstm" else None
    return [(*given[:2], width), hidden, cell]


@rule("BlockLSTM BlockLSTMV2 LSTMBlockCell")
def _block_lstm(n: Operands) -> Outputs:
    is_cell = n.node.op == "LSTMBlockCell"
    outer = n.ranked(0, 2)[:1] if is_cell else n.ranked(1, 3)[:2]
    cs_prev, h_prev = (1, 2) if is_cell else (2, 3)
    cells = n.merge(n.ranked(cs_prev, 2)[1], n.ranked(h_prev, 2)[1])
    return [(*outer, n.merge(cells, n.ranked(-1, 1)[0] // 4))] * 7


@rule("""
    AllCandidateSampler FixedUnigramCandidateSampler LearnedUnigramCandidateSampler
    LogUniformCandidateSampler UniformCandidateSampler""")
def _sample_candidates(n: Operands) -> Outputs:
    sampled = (n.number("num_sampled"),)
    return [sampled, (n.ranked(0, 2)[0], n.number("num_true")), sampled]


patterns(
    {
        "[b,c] [b] -> [b] [b,c]": "SparseSoftmaxCrossEntropyWithLogits",
        "[t,b,c] _ _ [b] -> [b] [t,b,c]": "CTCLoss CTCLossV2",
        "[a,b,c,d] [d] -> [a,b,c,d]": "BatchNormWithGlobalNormalization",
        "[A] [B] [C] [D] -> [A] [B] [C] [D]": """
            CudnnRNNBackprop CudnnRNNBackpropV2 CudnnRNNBackpropV3""",
        "-> [?]": "CudnnRNNCanonicalToParams CudnnRNNCanonicalToParamsV2",
        "[b,?] [b,c] -> [b,c] [b,c] [b,c] [b,c]": "GRUBlockCell",
        "-> [n] [n] [n]": "ComputeAccidentalHits",
    }
)
