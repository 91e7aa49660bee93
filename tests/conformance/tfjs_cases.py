"""Small programs for each op of TensorFlow.js and each rule, on inputs at which they could differ.

A case is a function and its inputs. Each input's first size is unknown to the converter.
"""

# ruff: noqa: E501  # One case a line.

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

raw = tf.raw_ops
_rng = np.random.default_rng(0)


def floats(*shape):
    return _rng.uniform(-2, 2, shape).astype(np.float32)


X, Y, CUBE, IMAGE = floats(3, 4), floats(3, 4), floats(2, 3, 4), floats(2, 7, 6, 4)
VOLUME, KERNEL, BIAS, MATRIX = floats(1, 4, 5, 4, 2), floats(3, 2, 4, 6), floats(6), floats(4, 6)
A, B = np.int32([[7, -7, 0, 9], [-8, 5, 6, -1]]), np.int32([[2, 2, -3, -4], [-3, 5, 4, 2]])
IDS, WORDS = np.int32([2, 0, 1, 2]), np.array([[b"b", b"zz"], [b"Ab", b"b"]], object)
BOXES = np.float32([[0, 0, 1, 1], [0, 0.1, 1, 1.1], [0.5, 0.6, 0.9, 0.8]])
LARGE = np.int32([[16777217, 2000000001, -123456789, 46341], [2**31 - 1, 3, -7, -(2**31)]])
PADS = [[0, 0], [1, 2], [0, 1], [0, 0]]


def each(names, *inputs, **attrs):
    """Apply several raw ops to the same inputs."""

    def run(*values):
        found = []
        for name in names.split():
            signature = op_def_registry.get(name)
            given = {
                arg.name: value for arg, value in zip(signature.input_arg, values, strict=True)
            }
            found.append(getattr(raw, name)(**given, **attrs))
        return found

    return run, *inputs


def table():
    with tf.init_scope():
        pairs = tf.lookup.KeyValueTensorInitializer(["Ab", "b"], tf.constant([5, 7], tf.int64))
        return tf.lookup.StaticHashTable(pairs, -1)


def mutable_table():
    made = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.5)
    made.insert(tf.constant([0, 2], tf.int64), [3.0, 4.0])
    return made


TABLES = {"words": table(), "numbers": mutable_table()}


def loop(count, step, state):
    return tf.while_loop(lambda i, _: i < count, lambda i, s: (i + 1, step(i, s)), [0, state])[1]


def new_list(size, **more):
    return tf.TensorArray(tf.float32, size, **more)


def nested_writes(x):
    def row(i, found):
        return loop(4, lambda j, inner: inner.write(i * 4 + j, x[i, j] * x[0]), found)

    return loop(tf.shape(x)[0], row, new_list(tf.size(x))).stack()


def branching_writes(x):
    def step(i, found):
        return tf.cond(x[i, 0] > 0, lambda: found.write(i, x * 2), lambda: found.write(i, -x))

    return loop(tf.shape(x)[0], step, new_list(tf.shape(x)[0])).stack()


def two_lists(x):
    count = tf.shape(x)[0]
    first = loop(count, lambda i, found: found.write(i, x * x[i]), new_list(count))
    second = loop(count, lambda i, found: found.write(i, x + x[i]), new_list(count))
    return first.stack(), second.stack()


def unset_end(x):
    found = loop(tf.shape(x)[0], lambda i, found: found.write(i, x + x[i]), new_list(5))
    return found.stack(), found.size()


def unset_middle(x):
    found = new_list(7, element_shape=[4])
    return loop(tf.shape(x)[0], lambda i, found: found.write(2 * i, x[i]), found).stack()


def growing(x):
    found = new_list(0, dynamic_size=True)
    return loop(tf.shape(x)[0], lambda i, found: found.write(i, x[i]), found).stack()


def checked(x):
    with tf.control_dependencies([tf.debugging.assert_less(x, 9.0), tf.print(x[0, 0])]):
        return tf.debugging.check_numerics(tf.concat([x, x], 1), "bad")


def shared_function(x):
    inner = tf.function(lambda v: tf.map_fn(tf.sin, v), autograph=False)
    return inner(x), inner(x * 2)


def spectrum(x):
    return [part(tf.signal.rfft(x, [n])) for n in (2, 4, 8) for part in (tf.math.real, tf.abs)]


def convolutions(x):
    options = [(1, "SAME", 1), (2, "SAME", 1), (2, "VALID", 1), (1, "SAME", 2), (2, PADS, 1)]
    options += [(2, "SAME", 2)]
    return [tf.nn.conv2d(x, KERNEL, s, pad, dilations=d) for s, pad, d in options]


def depthwise(x):
    options = [(1, "SAME", 1), (2, "SAME", 1), (1, "VALID", [2, 2]), (1, PADS, 1), (2, PADS, 1)]
    return [
        tf.nn.depthwise_conv2d(x, KERNEL, [1, s, s, 1], pad, dilations=None if d == 1 else d)
        for s, pad, d in options
    ]


def fused(x, image):
    activations = [tf.identity, tf.nn.relu, tf.nn.relu6, tf.nn.elu, tf.sigmoid, tf.tanh]
    activations.append(lambda v: tf.nn.leaky_relu(v, 0.4))
    found = []
    for scale, activation in enumerate(activations, 1):
        kernel = KERNEL * scale / 4
        found += [
            activation(x @ (MATRIX * scale) + BIAS),
            activation(tf.nn.bias_add(tf.nn.conv2d(image, kernel, 2, PADS), BIAS)),
            activation(tf.nn.conv2d(image, kernel, 1, "SAME")),
            activation(tf.nn.depthwise_conv2d(image, kernel[..., :1], [1] * 4, "SAME") + X[0]),
            activation(tf.nn.depthwise_conv2d(image, kernel, [1, 2, 2, 1], PADS)),
        ]
    return found


def batch_norms(x):
    return [
        raw.FusedBatchNormV3(
            x=tf.transpose(x, order), scale=X[0], offset=X[1], mean=X[2], variance=Y[0] ** 2,
            is_training=is_training, data_format=layout,
        )[0]
        for is_training in (False, True)
        for layout, order in (("NHWC", [0, 1, 2, 3]), ("NCHW", [0, 3, 1, 2]))
    ]  # fmt: skip


def resizes(x):
    options = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    return [
        resize(images=x, size=size, **attrs)
        for resize in (raw.ResizeBilinear, raw.ResizeNearestNeighbor)
        for size in ([11, 9], [3, 4])
        for attrs in options
    ]


UNARY = """Abs Atan Asinh Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor Inv IsFinite IsInf IsNan Neg
    Reciprocal Relu Relu6 Rint Round Selu Sigmoid Sign Sin Sinh Softplus Softsign Square Tan Tanh
    LeakyRelu Softmax LogSoftmax ZerosLike OnesLike Shape Size Rank Snapshot L2Loss"""
COMPARISONS = "Equal NotEqual Less LessEqual Greater GreaterEqual Maximum Minimum"
ARITHMETIC = "Add AddV2 Sub Mul Div FloorDiv FloorMod Mod TruncateDiv TruncateMod SquaredDifference"
REDUCTIONS = tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min, tf.reduce_prod
EQUATIONS = "abc,dec->abde", "...c,...c->...", "aBb,aBc->acb", "abc,ade->db", "...ij,...kj->...ik"

# fmt: off
CASES = {
    "unary": each(UNARY, np.float32([[-2.5, -0.5, 0.5, 1.5], [0.3, -1.2, 3, 7]])),
    "domains": each("Acos Acosh Asin Atanh Log Log1p Rsqrt Sqrt", X),
    "unary integers": each("Abs Neg Sign Square Relu Relu6 ZerosLike OnesLike", A),
    "erfc tail": (lambda x: tf.math.log(tf.math.erfc(x)), np.float32([-3, 0, 0.4, 2, 5, 9])),
    "binary": each(f"{COMPARISONS} {ARITHMETIC} RealDiv Atan2 Pow", X * 3, Y),
    "binary integers": each(f"{COMPARISONS} {ARITHMETIC}", A, B),
    "binary int64": each(ARITHMETIC, A.astype(np.int64), B.astype(np.int64)),
    "integer power": (lambda a: a**3, A),
    "zeros": each("DivNoNan MulNoNan Xdivy Xlogy Xlog1py", np.float32([0, 0, 2, 3]), np.float32([0, 1, 0, 2])),
    "logic": (lambda a, b: [a & b, a | b, ~a, a ^ b, tf.reduce_all(a, 1), tf.reduce_any(b)], X > 0, Y > 0),
    "bytes wrap": (lambda a, b: [a + b, a - b, a * b, tf.reduce_sum(a), a // b], np.uint8([200, 3]), np.uint8([100, 9])),
    "casts": (lambda x: [tf.cast(x, t) for t in (tf.int32, tf.int64, tf.bool, tf.float64)], X * 3),
    "narrow casts": (lambda a: [tf.cast(a * 9001, t) for t in (tf.uint8, tf.int8, tf.int16, tf.uint16)], A),
    "16-bit casts": (lambda x: [tf.cast(tf.cast(x, t), tf.float32) - x for t in (tf.float16, tf.bfloat16)], np.float32([*X.flat, *(1 + np.arange(16) / 2048), *(1 + np.arange(16) / 256)])),
    "16-bit extremes": (lambda x: [tf.cast(tf.cast(x, t), tf.float32) / x for t in (tf.float16, tf.bfloat16)], np.float32([1e-8, 4e-8, -3e-6, 65519, 65520, -1e6, 1e36, 3.4e38, np.nan])),
    "16-bit infinities": (lambda x: [tf.cast(x, t) for t in (tf.float16, tf.bfloat16)], np.float32([np.inf, -np.inf, 0])),
    "16-bit arithmetic": (lambda x, y: [(x * y + 100) * x, tf.math.erfc(x), tf.cast(x, tf.bfloat16) * tf.cast(y, tf.bfloat16)], X.astype(np.float16), Y.astype(np.float16)),
    "float64": (lambda x: tf.tanh(x * 0.1) + 1, X.astype(np.float64)),
    "reductions": (lambda x: [f(x, axes, keep) for f in REDUCTIONS for axes, keep in [(None, False), ([0, -1], True), (1, False), ([], False)]], CUBE),
    "integer reductions": (lambda a: [f(a, 1) for f in REDUCTIONS], A - 3),
    "norm": (lambda x: tf.math.reduce_euclidean_norm(x), CUBE),
    "scans": (lambda x: [f(x, 1, e, r) for f in (tf.cumsum, tf.math.cumprod) for e in (False, True) for r in (False, True)], CUBE),
    "negative axes": (lambda x: [tf.cumsum(x, -1), tf.math.cumprod(x, -3), tf.cumsum(x, -tf.shape(x)[0]), raw.Transpose(x=x, perm=[-1, 0, 1])], CUBE),
    "first size left open": (lambda x: [*tf.split(x, [-1, 1], -1), *tf.split(x, [-1, 1]), *tf.split(x, [-1, tf.shape(x)[0]], 1)], X),
    "large integers": (lambda a: [abs(a), tf.square(a), a * a[::-1], a * -1640531535, raw.TruncateDiv(x=a[0], y=3)], LARGE),
    "large differences": (lambda a: tf.math.squared_difference(a, 1), LARGE),
    "broadcast to no rows": (lambda x, y: [tf.broadcast_to(y[:1], tf.shape(x)), tf.broadcast_to(y[0], tf.shape(y)), tf.broadcast_to(y[:1, :1], tf.shape(x)), x + y[:1]], X[:0], Y),
    "not finite": (lambda x, y: [tf.sign(y), x**y, x % y], np.float32([1, 1, -1, -1, 0, 2, -2, np.inf, 3]), np.float32([np.nan, np.inf, -np.inf, np.nan, np.inf, -np.inf, -np.inf, np.inf, 2])),
    "cross entropy": (lambda x, i: raw.SparseSoftmaxCrossEntropyWithLogits(features=x * 9, labels=i[:3]), X, IDS),
    "stitch": (lambda x: tf.dynamic_stitch([[2, 0], [1, 2]], [x[:2], -x[1:]]), X),
    "sparse embedding": (lambda a: tf.nn.safe_embedding_lookup_sparse(MATRIX, tf.sparse.from_dense(tf.cast(a % 4, tf.int64))), A),
    "no elements": (lambda x, a: [*(f(x, 0) for f in REDUCTIONS), tf.reduce_all(x > 0), tf.reduce_any(x > 0), tf.reduce_max(a), tf.reduce_min(a, 0), tf.sequence_mask(a[:, 0])], X[:0], A[:0]),
    "strides beyond the window": (lambda x: [tf.nn.conv3d(x, CUBE[None, None, None, :, 0], [1, 2, 3, 2, 1], "SAME"), tf.nn.max_pool3d(x, 1, 2, "SAME"), tf.nn.avg_pool3d(x, [1, 1, 2], [2, 3, 1], "SAME")], VOLUME),
    "transposed to a height and width": (lambda x: raw.Conv2DBackpropInput(input_sizes=[14, 12], filter=KERNEL.swapaxes(2, 3), out_backprop=x, strides=[1, 2, 2, 1], padding="SAME"), IMAGE),
    "nearest pixels": (lambda x: [raw.ResizeNearestNeighbor(images=x[..., :1], size=size, **attrs) for size in ([41, 47], [14, 12], [1, 11], tf.shape(x)[:2] * 7) for attrs in ({}, {"align_corners": True}, {"half_pixel_centers": True})], IMAGE),
    "loop in a condition": (lambda x: tf.while_loop(lambda s: tf.reduce_sum(tf.map_fn(tf.abs, s)) < 99, lambda s: [s * 2], [x]), X),
    "ranks": (lambda x: [tf.argmax(x, -1), tf.argmin(x), *tf.math.top_k(x, 2), tf.argsort(x), tf.sort(x, 0)], np.round(X)),
    "clip": (lambda x, y: [raw.ClipByValue(t=x, clip_value_min=-abs(y), clip_value_max=abs(y)), tf.clip_by_value(x, -1, 1)], X, Y),
    "select": (lambda x: [raw.Select(condition=x[:, 0] > 0, x=x, y=-x), tf.where(x[0] > 0, x, 1.0), tf.where(x > 0)], floats(4, 4)),
    "one hot": (lambda a: [tf.one_hot(a, 6), tf.one_hot(a, 7, 3, -1, axis=0), tf.one_hot(a, 1, axis=1), tf.one_hot(a, 7, True, False)], A),
    "slices": (lambda x: [x[:, ::-1], x[..., None, 1:3], x[-1], x[:, 5:], x[:, -1:0:-2, 0], x[1, ..., None, ::2], x[None, ::-1, -1], tf.slice(x, [0, 1, 1], [-1, 1, -1])], CUBE),
    "reversed slices": (lambda x: [x[2:1], x[:, 2:1], x[1:-2], x[-1:1], x[1:-1], x[..., None, 3:-2], x[None, 0, tf.shape(x)[0] : 1], x[:, tf.shape(x)[0] : 0 : -1], x[:, 1 : tf.shape(x)[0], -1:2], tf.strided_slice(x, np.int64([-1]), np.int64([2**62]), np.int64([1]))], CUBE),
    "long slice": (lambda x: tf.strided_slice(x, np.int64([1]), np.int64([2**62]), np.int64([1])), X),
    "joins": (lambda x: [tf.stack([x, -x], -1), *tf.unstack(x, axis=1), *tf.split(x, [1, -1], -1), *tf.split(x, 2, 2), tf.add_n([x, x, x]), tf.tile(x, [2, 1, 2])], CUBE),
    "shapes": (lambda x: [*tf.shape_n([x, x[0]]), tf.squeeze(x[:1, :1]), tf.squeeze(x[:1, :1], [1]), tf.broadcast_to(x, [2, 3, 4]), tf.fill(tf.shape(x), x[0, 0]), tf.fill(tf.shape(x), 3)], X),
    "ranges": (lambda x: [tf.range(tf.size(x), 0, -5), tf.range(0, x[0, 0] ** 2, 0.3), tf.range(tf.size(x, tf.int64)), tf.linspace(x[0, 0], 3, 5), raw.LinSpace(start=x[0, 0], stop=3.0, num=4)], X),
    "pads": (lambda x: [tf.pad(x, PADS), tf.pad(x, PADS, constant_values=2), tf.pad(x, PADS, "REFLECT"), tf.pad(x, PADS, "SYMMETRIC")], IMAGE),
    "gathers": (lambda x, i: [tf.gather(x, i, axis=-1), tf.gather(x, tf.reshape(i, [2, 2]), axis=1, batch_dims=1), raw.GatherV2(params=x, indices=tf.reshape(i, [2, 2]), axis=1, batch_dims=-1), tf.gather_nd(x, tf.reshape(i % 2, [2, 2]))], CUBE, IDS),
    "scatters": (lambda x, i: [tf.scatter_nd(i[:, None], x, [4, 4]), tf.tensor_scatter_nd_update(x, i[:3, None], -x[:3]), tf.tensor_scatter_nd_add(x, i[:, None], x), tf.math.unsorted_segment_sum(x, i - 1, 3)], floats(4, 4), IDS),
    "orders": (lambda x, i: [tf.reverse(x, [0, -1]), tf.reverse_sequence(x, i[:2] + 1, 2, 0), tf.roll(x, [1, -5], [0, 2]), tf.math.invert_permutation(i[:3]), tf.linalg.band_part(x, 1, 0), tf.linalg.band_part(x, -1, 1)], CUBE, IDS),
    "sets": (lambda i: [*tf.unique(i), *raw.ListDiff(x=i, y=[0]), raw.Bincount(arr=i, size=4, weights=tf.zeros([0])), raw.DenseBincount(input=i, size=4, weights=X[0])], IDS),
    "buckets": (lambda x: [raw.Bucketize(input=x, boundaries=[-1, 0, 1]), *(tf.searchsorted(tf.sort(x), x, side) for side in ("left", "right"))], np.round(X)),
    "sparse": (lambda x: [tf.sparse.to_dense(tf.sparse.reshape(tf.sparse.from_dense(tf.nn.relu(x)), [2, -1])), tf.sparse.segment_mean(x, [0, 2, 1], [0, 0, 2]), tf.sparse.segment_sum(x, [0, 2], [1, 1])], X),
    "products": (lambda x, y: [tf.matmul(x, y, transpose_b=True), tf.matmul(x, y, transpose_a=True)], X, Y),
    "broadcast products": (lambda x, y: [x @ y, x @ MATRIX, x[0] @ y], floats(2, 1, 3, 4), floats(1, 3, 4, 2)),
    "einsum": (lambda x, y: [*(tf.einsum(e, x, y) for e in EQUATIONS), tf.einsum("abc->ca", x)], CUBE, floats(2, 3, 4)),
    "convolutions": (convolutions, IMAGE),
    "groups": (lambda x: tf.nn.conv2d(x, KERNEL[:, :, :2], 1, "SAME"), IMAGE),
    "depthwise": (depthwise, IMAGE),
    "transposed": (lambda x: [tf.nn.conv2d_transpose(x, KERNEL.swapaxes(2, 3), [2, *size, 6], 2, pad) for size, pad in [((14, 11), "SAME"), ((15, 12), "VALID"), ((12, 11), PADS)]], IMAGE),
    "volumes": (lambda x: [tf.nn.conv3d(x, np.float32(VOLUME[0, :2, :2, :2, :, None]), [1, 2, 1, 1, 1], "SAME"), tf.nn.max_pool3d(x, 2, 2, "SAME"), tf.nn.avg_pool3d(x, 3, 2, "SAME")], VOLUME),
    "transposed volumes": (lambda x: [tf.nn.conv3d_transpose(x, VOLUME.reshape(4, 2, 2, 5, 2), [1, *size, 5], [2, 1, 3], pad) for size, pad in [((7, 5, 12), "SAME"), ((11, 6, 13), "VALID")]], VOLUME),
    "diagonals": (lambda x: [tf.linalg.diag(x), tf.linalg.diag_part(x), tf.eye(tf.shape(x)[0])], CUBE),
    "pools": (lambda x: [*(f(x, 3, 2, pad) for f in (tf.nn.max_pool2d, tf.nn.avg_pool2d) for pad in ("SAME", "VALID")), tf.nn.max_pool2d(x, 3, 2, PADS), raw.MaxPoolV2(input=x, ksize=[1, 2, 2, 1], strides=[1] * 4, padding="SAME")], IMAGE),
    "pool positions": (lambda x: [y for b in (False, True) for y in tf.nn.max_pool_with_argmax(x, 2, 2, "SAME", include_batch_in_index=b)], IMAGE),
    "morphology": (lambda x: [tf.nn.dilation2d(x, CUBE, [1] * 4, "SAME", "NHWC", [1, 2, 1, 1]), tf.nn.lrn(x, 1, 2, 0.3, 0.7)], IMAGE),
    "blocks": (lambda x: [tf.nn.space_to_depth(x[:, 1:], 2), tf.nn.depth_to_space(x, 2), tf.batch_to_space(tf.space_to_batch(x, [2, 2], [[1, 0], [0, 0]]) * 2, [2, 2], [[0, 1], [1, 0]])], IMAGE),
    "fused": (fused, X, IMAGE),
    "prelu": (lambda x: tf.nn.relu(x) + -X[0] * tf.nn.relu(-x), IMAGE),
    "batch norms": (batch_norms, IMAGE),
    "channels first": (lambda x: tf.nn.bias_add(x, X[:, 0], "NCHW"), CUBE),
    "fake quantization": (lambda x: [tf.quantization.fake_quant_with_min_max_vars(x, -1.1, 1.5, 4), tf.quantization.fake_quant_with_min_max_args(x, 0.2, 1.5, 3, True), tf.quantization.fake_quant_with_min_max_vars_per_channel(x, -abs(X[0]), abs(Y[0]), 5)], IMAGE),
    "resizes": (resizes, IMAGE),
    "crops": (lambda x: [tf.image.crop_and_resize(x, BOXES, [0, 1, 1], [3, 4], m, 9) for m in ("bilinear", "nearest")], IMAGE),
    "warps": (lambda x: [raw.ImageProjectiveTransformV3(images=x[0][None], transforms=[[0.9, 0.2, 1.3, -0.1, 1.1, 0.4, 0, 0]], output_shape=[7, 6], fill_value=2.0, interpolation="BILINEAR", fill_mode=m) for m in ("CONSTANT", "REFLECT", "WRAP", "NEAREST")], IMAGE),
    "suppression": (lambda b, s: [tf.image.non_max_suppression(b, s, 3), tf.image.non_max_suppression(b + np.float32([[0], [0], [5]]), s, 3, 0.0), *tf.image.non_max_suppression_with_scores(b, s, 3), *raw.NonMaxSuppressionV4(boxes=b, scores=s, max_output_size=3, iou_threshold=0.5, score_threshold=0.0, pad_to_max_output_size=True)], BOXES, np.float32([0.5, 0.9, 0.3])),
    "spectrum": (spectrum, X),
    "signal": (lambda x: [tf.signal.irfft(tf.signal.rfft(x)), tf.math.imag(tf.signal.ifft(tf.complex(x, -x))), tf.abs(tf.signal.stft(tf.tile(x, [1, 8]), 8, 4))], X),
    "strings": (lambda w: [tf.strings.to_hash_bucket_fast(w, 1000), tf.equal(w, "b"), tf.concat([w, w[::-1]], 1), tf.gather(w, [1]), tf.strings.regex_replace(w, "[a-c]+", "_"), *raw.StringSplit(input=w[0], delimiter="z"), tf.tile(w, [1, 2]), *tf.unstack(w, axis=1), *tf.unique(w[:, 0]), tf.fill([2], w[0, 0]), tf.map_fn(lambda row: row[::-1], w), tf.sparse.to_dense(tf.SparseTensor([[0], [2]], w[0], [3]))], WORDS),
    "table": (lambda w: [TABLES["words"].lookup(w), TABLES["words"].lookup(w[:0]), TABLES["words"].size()], WORDS),
    "mutable table": (lambda i: TABLES["numbers"].lookup(i), IDS.astype(np.int64)),
    "table in a loop": (lambda w: tf.map_fn(TABLES["words"].lookup, w, fn_output_signature=tf.int64), WORDS),
    "branches": (lambda x: [tf.cond(x[0, i] > 0, lambda: (x, 1.0), lambda: (x * Y, x[0, 0])) for i in range(4)], X),
    "case": (lambda x, i: [tf.switch_case(i[0] + d, [lambda: x, lambda: x * 2, lambda: -x, lambda: x * x]) for d in range(-3, 3)], X, IDS),
    "second output in a loop": (lambda x: tf.map_fn(lambda r: tf.math.top_k(r, 2)[1], x, fn_output_signature=tf.int32), X),
    "nested maps": (lambda x: tf.map_fn(lambda m: tf.map_fn(lambda r: r * X[0], m), x), CUBE),
    "scan": (lambda x: tf.scan(lambda total, row: tf.tanh(total + row), x), X),
    "no rounds": (lambda x: loop(tf.shape(x)[0] - 3, lambda i, s: s * 2, x), X),
    "map of no rows": (lambda x, a: [tf.map_fn(tf.sin, x), tf.map_fn(tf.reduce_sum, x), tf.map_fn(tf.abs, a), tf.map_fn(lambda r: r > 0, x, fn_output_signature=tf.bool)], X[:0], A[:0]),
    "empty rows": (lambda x: [y for s, empty in [tf.sparse.fill_empty_rows(tf.sparse.from_dense(x), 7.0)] for y in (s.indices, s.values, empty)], np.float32([[0, 1], [0, 0], [2, 3]])),
    "empty batch": (lambda x: [x @ MATRIX + BIAS, tf.nn.softmax(x), tf.reshape(x, [-1, 2]), tf.transpose(x), tf.tile(x, [2, 2]), tf.argmax(x, 1), tf.where(x > 0), tf.concat([x, x], 1)], X[:0]),
    "padding no rows": (lambda x: tf.pad(x, [[1, 1], [0, 1]], constant_values=3), X[:0]),
    "typed reductions": (lambda a: [tf.reduce_prod(a[:0], 0), tf.add_n([a, a]), tf.cumsum(a, 1), tf.matmul(a, a, transpose_b=True), tf.nn.bias_add(a, a[0]), tf.argmax(a > 0, 1)], A),
    "nested writes": (nested_writes, X),
    "branching writes": (branching_writes, X),
    "two lists": (two_lists, X),
    "unset end": (unset_end, X),
    "unset middle": (unset_middle, X),
    "growing list": (growing, X),
    "shared function": (shared_function, X),
    "assertions": (checked, X),
    "plain ends": (lambda x, unused: [x, x, tf.constant(2.0), x + 1, x + 1], X, Y),
}

# To be built from Switch and Merge.
OLD_LOOPS = {
    "several": lambda x: tf.scan(tf.multiply, tf.map_fn(tf.sin, x)) + tf.map_fn(tf.cos, x),
    "branch in a loop": lambda x: tf.map_fn(lambda r: tf.cond(r[0] > 0, lambda: tf.ones(4), lambda: r * 2), x),
    "loop in a branch": lambda x: sum(tf.cond(x[0, 0] * s > 0, lambda: tf.map_fn(tf.sin, x), lambda: x) for s in (1, -1)),
}

# Each has the words that its refusal must hold.
REFUSED = {
    "Cholesky, which the runtime lacks": (tf.linalg.cholesky, floats(2, 2)),
    "the int64 value 5000000000": (lambda i: i + 5_000_000_000, IDS.astype(np.int64)),
    "Mul of int64": (lambda i: i * 1_000_003 % 97, IDS.astype(np.int64)),
    "the float64 value 1e+300": (lambda x: x * 1e300, X.astype(np.float64)),
    "more buckets": (lambda w: tf.strings.to_hash_bucket_fast(w, 2**40), WORDS),
    "the type uint32": (lambda a: tf.cast(a, tf.uint32), A),
    "Add of string": (lambda w: w + w, WORDS),
    "with capitals": (lambda w: tf.strings.regex_replace(w, "A", "b"), WORDS),
    "soft suppression": (lambda b: tf.image.non_max_suppression_with_scores(b, b[:, 0], 3, soft_nms_sigma=0.5), BOXES),
    "Mul of complex64": (lambda x: tf.abs(tf.signal.rfft(x) * 2), X),
    "may not fit int32": (lambda i: tf.foldl(lambda total, each: total * 31 + each, i), IDS.astype(np.int64)),
    "Prod of int64": (lambda i: tf.reduce_prod(i * 999 + 1), IDS.astype(np.int64)),
    "SquaredDifference of int64": (lambda i: tf.math.squared_difference(i * 9999, 1), IDS.astype(np.int64)),
    "MatMul of int64": (lambda a: tf.matmul(a * 9999, a, transpose_b=True), A.astype(np.int64)),
    "Cast of int64": (lambda x: tf.cast(x * 1e10, tf.int64), X),
    "across images or channels": (lambda x: raw.MaxPool(input=x, ksize=[1, 1, 1, 2], strides=[1, 1, 1, 2], padding="VALID"), IMAGE),
    "with NEAREST": (lambda x: raw.ImageProjectiveTransformV3(images=x[0][None], transforms=[[1, 0, -0.5, 0, 1, 0, 0, 0]], output_shape=[7, 6], fill_value=0.0, interpolation="NEAREST"), IMAGE),
    "truncates to 16 bits": (lambda x: raw.Cast(x=x, DstT=tf.bfloat16, Truncate=True), X),
    "with seed": (lambda x: tf.random.normal(tf.shape(x), seed=3), X),
    "with a repeated label": (lambda x: tf.einsum("aii->a", x), floats(2, 3, 3)),
    "also needed as it was": (lambda x: [(found := tf.TensorArray(tf.float32, 3).unstack(x).write(1, x[2])).stack(), found.write(0, -x[0]).stack()], X),
}
# fmt: on
