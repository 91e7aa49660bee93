"""Seeded TensorFlow programs that give each simplifying pass something to do, or to get wrong.

Every step maps tensors of the shape [batch, 4] to another such tensor. The batch may be empty, and
the graph need not tell the channels or the rank.
"""

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
ODD_NUMBERS = [0.0, 1.0, -1.0, 1.0, 0.0, np.inf, np.nan, -0.0]
EXTREME_SCALES = [1e-30, 1e-10, 1.0, 1e10, 1e30]
FALSE_BATCH_SIZE = 7


class Program:
    def __init__(self, seed, flag):
        self.rng, self.flag, self.depth = np.random.default_rng(seed), flag, 0
        self.counter = None

    def choose(self, *options):
        return options[self.rng.integers(len(options))]

    def array(self, *shape):
        if self.rng.random() < 0.12:
            return np.full(shape, self.choose(*ODD_NUMBERS), np.float32)
        return self.rng.uniform(-1, 1, shape).astype(np.float32)

    def constant(self, *shape):
        value = tf.constant(self.array(*shape))
        return self.choose(
            lambda: value,
            lambda: value,
            lambda: tf.identity(value),
            lambda: tf.reshape(tf.reshape(value, [-1]), shape),
            lambda: value * 2 - tf.ones(shape),
            lambda: tf.math.rsqrt(tf.abs(value) + 1),
        )()

    def run(self, values, count):
        values = list(values)
        for _ in range(count):
            step = self.choose(*STEPS, *(NESTED_STEPS if self.depth < 2 else ()))
            values.append(step(self, self.choose(values[-1], *values), self.choose(*values)))
        return values

    def inner(self, x, y):
        self.depth += 1
        result = self.run([y, x], self.rng.integers(1, 4))[-1]
        self.depth -= 1
        result.set_shape([None, 4])
        return result

    def obscured(self, x, rank):
        """Return the tensor, at times in a way that hides its sizes or even its rank."""
        hidden = tf.io.parse_tensor(tf.io.serialize_tensor(x), x.dtype)
        return self.choose(x, x, hidden, tf.ensure_shape(hidden, [None] * rank))

    def condition(self, x):
        return self.choose(
            lambda: tf.identity(tf.constant(bool(self.rng.integers(2)))),
            lambda: self.flag,
            lambda: tf.logical_not(self.flag),
            lambda: tf.shape(x, name="size")[0] > 2,
            lambda: tf.raw_ops.Shape(input=x)[0] > 3,
            lambda: tf.equal(tf.raw_ops.Rank(input=self.obscured(x, 2)), 2),
            lambda: tf.raw_ops.Shape(input=x)[1] > self.choose(2, 5),
        )()


def affine(p, y, shape):
    for _ in range(p.rng.integers(4)):
        c = p.constant(*p.choose((), (4,), (4,), (1, 4), shape))
        y = p.choose(tf.add, tf.multiply, tf.subtract, lambda a, b: b - a, tf.realdiv)(y, c)
    return y


def dense(p, x, y):
    z = tf.matmul(p.choose(x, x * 0.5), p.constant(4, 4), transpose_b=p.choose(False, True))
    result = affine(p, p.choose(z, tf.nn.bias_add(z, p.constant(4))), (1,))
    return p.choose(result, result, result + z)


def batch_product(p, x, y):
    """The bias is for the rows or for the columns, which only the rank can tell apart."""
    z = tf.matmul(p.obscured(tf.reshape(x, [-1, 2, 2]), 3), p.constant(2, 2))
    z = tf.nn.bias_add(z, p.constant(2), p.choose("NHWC", "NCHW"))
    return tf.reshape(z * p.constant(*p.choose((), (2,), (2, 1))), [-1, 4])


def extreme(p, x, y):
    """Each scale is fine alone, but a product of them may overflow or underflow."""
    first, before, within, after = (np.float32(p.choose(*EXTREME_SCALES)) for _ in range(4))
    weights = np.eye(4, dtype=np.float32) * within
    z = tf.matmul(tf.abs((tf.tanh(x) + 2) * first) * before, weights) * after
    return tf.clip_by_value(tf.math.log(z), -50, 100) / 50


def sign_of_zero(p, x, y):
    z = tf.matmul(tf.nn.relu(tf.tanh(x) - 2), p.constant(4, 4))
    for _ in range(p.rng.integers(1, 4)):
        z = p.choose(z * -2.0, z * 0.0, z * 3.0, z + 0.0, z - 0.0, 0.0 - z, z + -0.0)
    return y + tf.tanh(1 / z)


def gelu(p, x, y):
    tail = tf.math.log(tf.math.erfc(-(tf.tanh(x) - 5) * 0.70710678) / 2) / 10
    return p.choose(tf.nn.gelu(x), tail)


def in_place(p, x, y):
    own = p.choose(lambda: x * 1.0, lambda: tf.tanh(x), lambda: x * tf.ones([1, 4]))()
    view = p.choose(own, tf.identity(own), tf.reshape(own, [-1, 4]))
    before = own * 1.0
    with tf.control_dependencies([tf.identity(before)]):
        after = tf.raw_ops.InplaceAdd(x=view, i=tf.range(tf.shape(x)[0]), v=y)
    with tf.control_dependencies([after]):
        return after - before * 0.5 + tf.tanh(x)


def padded(p, image):
    return tf.pad(image, [[0, 0], p.choose([1, 1], [1, 1], [0, 2]), [0, 0], [0, 0]])


def convolution(p, x, y):
    image = tf.reshape(tf.tile(x, [1, 4]), [-1, 4, 1, 4])
    z = p.choose(
        lambda: tf.nn.conv2d(p.obscured(image, 4), p.constant(1, 1, 2, 4), 1, "SAME") * 2,
        lambda: tf.nn.conv2d(image, p.constant(3, 1, 4, 4), 1, "SAME"),
        lambda: tf.nn.depthwise_conv2d(image[..., :2], p.constant(2, 1, 2, 2), [1] * 4, "SAME"),
        lambda: tf.nn.atrous_conv2d(image, p.constant(2, 1, 4, 4), p.choose(2, 3), "SAME"),
        lambda: tf.nn.conv2d(padded(p, image), p.constant(3, 1, 4, 4), 1, "VALID"),
        lambda: tf.reshape(tf.tensordot(image, p.constant(4, 4), 1), tf.shape(image)),
        lambda: tf.nn.conv2d_transpose(image, p.constant(2, 1, 4, 4), tf.shape(image), 1, "SAME"),
    )()
    if p.choose(True, False):
        z = tf.raw_ops.FusedBatchNormV3(
            x=z,
            **{name: p.constant(4) for name in ("scale", "offset", "mean")},
            variance=tf.abs(p.constant(4)) + 0.5,
            is_training=p.choose(False, False, False, True),
        )[0]
    if p.choose(True, False):
        return affine(p, z, (4, 1, 1))[:, 1, 0]
    return affine(p, tf.squeeze(z, 2), (4, 1))[:, 1]


def rearrange(p, x, y):
    batch = tf.raw_ops.Shape(input=p.choose(x, y))[0]
    return p.choose(
        lambda: tf.reshape(tf.reshape(x, [batch, 2, 2]), [batch, -1]),
        lambda: tf.reshape(tf.transpose(tf.reshape(x, [batch, 2, 2]), [0, 2, 1]), tf.shape(y)),
        lambda: tf.squeeze(tf.expand_dims(x, 1), 1),
        lambda: tf.transpose(tf.transpose(x, [1, 0]), [1, 0]),
        lambda: p.obscured(x, 2),
        lambda: x[:, ::-1][:, :4],
        lambda: tf.pad(tf.tile(x, [1, 1]), [[0, 0], [0, 0]]),
        lambda: tf.raw_ops.Cast(x=tf.stop_gradient(x), DstT=tf.float32),
        lambda: tf.identity_n([y, x])[1],
        lambda: x + tf.fill([batch, 4], p.constant()),
        lambda: tf.concat(tf.split(x, 2, 1)[::-1], 1) * tf.unstack(p.constant(2, 4))[1],
        lambda: tf.where(p.condition(x), x, y),
    )()


def arithmetic(p, x, y):
    op = p.choose(tf.add, tf.subtract, tf.multiply)
    return p.choose(
        lambda: tf.tanh(op(x, y)) - tf.tanh(op(y, x)) * 0.5,
        lambda: tf.tanh(x) + tf.tanh(x),
        lambda: op(x, p.constant(*p.choose((), (4,)))),
    )()


def checked(p, x, y):
    check = tf.raw_ops.Assert(
        condition=tf.logical_or(p.condition(y), p.rng.random() < 0.7), data=[y]
    )
    with tf.control_dependencies([check]):
        guarded = tf.identity(x)
    return p.choose(guarded, x * tf.cast(tf.raw_ops.Shape(input=guarded)[1], tf.float32) / 4)


def counted(p, x, y):
    """The order of the reads and writes shows in the result, and their number in the counter."""
    if p.counter is None or p.depth:
        return x
    with tf.control_dependencies([p.last]):
        before = tf.identity(p.counter.read_value() + 0)
    with tf.control_dependencies([tf.identity(before), y]):
        p.last = p.counter.assign(before * 0.5 + 1, read_value=False)
    with tf.control_dependencies([p.last]):
        return x + tf.identity(tf.constant(1.0)) * before


def branch(p, x, y):
    if p.choose(True, True, False):
        return v1.cond(p.condition(x), lambda: p.inner(x, y), lambda: p.inner(y, x))
    index = tf.cast(p.condition(x), tf.int32) * p.choose(1, 7)
    return tf.switch_case(index, [lambda: p.inner(x, y), lambda: x, lambda: p.inner(y, x)])


def loop(p, x, y):
    x = tf.identity(x)
    x.set_shape([None, 4])
    trips = p.choose(0, 1, 2, tf.shape(x)[0])
    return v1.while_loop(
        lambda i, _: i < trips,
        lambda i, z: (i + 1, p.inner(z, y)),
        [0, x],
        [tf.TensorShape([]), tf.TensorShape([None, 4])],
    )[1]


def call(p, x, y):
    return tf.function(p.inner, autograph=False)(x, y)


STEPS = dense, convolution, rearrange, rearrange, arithmetic, checked, counted
STEPS += batch_product, extreme, sign_of_zero, gelu, in_place
NESTED_STEPS = branch, branch, loop, call


def input_shape(seed):
    """Return the shape that the input `x` declares."""
    return [[3, 4], [None, 4], [None, 4], [None, None], [None, 4], None][seed // 2 % 6]


def falsify_shapes(graph_def):
    """Record a batch size that no run has, as a wrong `set_shape` does."""
    functions = graph_def.library.function
    nodes = [*graph_def.node, *(node for function in functions for node in function.node_def)]
    # Python checks what is fed, and the rows within a Tensordot are not the batch.
    owners = [node for node in nodes if node.op != "Placeholder" and "Tensordot" not in node.name]
    for function in functions:
        owners += [function, *function.arg_attr.values()]
    for owner in owners:
        for name in {"_output_shapes", "_input_shapes", "output_shapes"}.intersection(owner.attr):
            for shape in owner.attr[name].list.shape:
                if [dim.size for dim in shape.dim] == [-1, 4]:
                    shape.dim[0].size = FALSE_BATCH_SIZE


def random_graph(seed):
    """Return a GraphDef with the inputs `x` and `flag`, the outputs `y` and `z`, and `init`."""
    was_new = v1.control_flow_v2_enabled()
    (v1.enable_control_flow_v2 if seed % 2 else v1.disable_control_flow_v2)()
    try:
        with tf.Graph().as_default() as graph:
            x = v1.placeholder(tf.float32, input_shape(seed), "x")
            program = Program(seed, v1.placeholder(tf.bool, [], "flag"))
            if seed % 5 == 0:
                program.counter = v1.Variable(1.0, use_resource=True)
            program.last = tf.no_op()
            values = program.run([x], 8)
            with tf.control_dependencies([program.last]):
                tf.identity(values[-1], "y")
            tf.identity(program.choose(*values), "z")
            tf.group(v1.global_variables_initializer(), name="start")
    finally:
        (v1.enable_control_flow_v2 if was_new else v1.disable_control_flow_v2)()
    graph_def = graph.as_graph_def(add_shapes=seed % 7 < 4)
    if seed % 7 < 2 and input_shape(seed) != [3, 4]:
        falsify_shapes(graph_def)
    return graph_def
