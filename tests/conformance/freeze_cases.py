"""Models that use variables in every way that freezing must handle or refuse.

Each case is a function that saves a SavedModel in a folder.
"""

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.function import Defun

v1 = tf.compat.v1

FREEZABLE, REFUSED = {}, {}

X = tf.TensorSpec([None, 3], name="x")
IDS = tf.TensorSpec([None], tf.int32, name="ids")
N = tf.TensorSpec([], tf.int32, name="n")


def numbers(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def _register(save, name, refusal):
    if refusal:
        REFUSED[name] = save, refusal
    else:
        FREEZABLE[name] = save


def function(*specs, refusal=None, setup=None, **options):
    """A case from `body(m, *tensors)`, where `m` has the variables `w`, `b` and `table`."""

    def register(body):
        def save(folder):
            m = tf.Module()
            m.w = tf.Variable(numbers(3, 3), name="w")
            m.b = tf.Variable(numbers(3), name="b")
            m.table = tf.Variable(numbers(5, 3), name="table")
            if setup:
                setup(m, folder)
            traced = tf.function(lambda *args: body(m, *args), autograph=False, **options)
            tf.saved_model.save(m, str(folder), traced.get_concrete_function(*specs))

        _register(save, body.__name__, refusal)

    return register


def graph(*, refusal=None, kinds=("ref", "resource"), control_flow_v2=False):
    """Cases from `body(x, variable)`, which builds a TensorFlow 1 graph and returns outputs."""

    def register(body):
        for kind in kinds:

            def save(folder, kind=kind):
                was_v2 = v1.control_flow_v2_enabled()
                (v1.enable_control_flow_v2 if control_flow_v2 else v1.disable_control_flow_v2)()
                try:
                    _save_graph(folder, body, kind == "resource")
                finally:
                    (v1.enable_control_flow_v2 if was_v2 else v1.disable_control_flow_v2)()

            _register(save, f"v1_{body.__name__}_{kind}", refusal)

    return register


def _save_graph(folder, body, use_resource):
    def variable(name, *shape, **options):
        initializer = v1.random_normal_initializer(seed=len(name) + sum(shape))
        return v1.get_variable(
            name, shape, initializer=initializer, use_resource=use_resource, **options
        )

    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 3], name="input")
        outputs = body(x, variable)
        inputs = outputs.pop("inputs", {"x": x})
        main_op, saver = outputs.pop("main_op", None), outputs.pop("saver", None)
        session.run(v1.global_variables_initializer())
        info = v1.saved_model.build_tensor_info
        signature = v1.saved_model.build_signature_def(
            {key: info(tensor) for key, tensor in inputs.items()},
            {key: info(tensor) for key, tensor in outputs.items()},
        )
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(
            session, ["serve"], {"serving_default": signature}, main_op=main_op, saver=saver
        )
        builder.save()


def repeat(count, step, start):
    return tf.while_loop(lambda i, _: i < count, lambda i, y: (i + 1, step(i, y)), (0, start))[1]


@function(X, IDS, N)
def nested(m, x, ids, n):
    @tf.function
    def innermost(i, y):
        return tf.switch_case(
            i % 3,
            [
                lambda: y + tf.reduce_sum(tf.gather(m.table, ids), 0),
                lambda: repeat(2, lambda j, z: tf.tanh(z @ m.w + m.table.sparse_read(j)), y),
                lambda: y * m.b,
            ],
        )

    def step(i, y):
        return tf.cond(i % 2 == 0, lambda: repeat(3, innermost, y), lambda: y - m.b)

    return {"y": repeat(n + 2, step, x), "w": m.w}


@function(X)
def read_in_condition(m, x):
    def is_small(y):
        return tf.reduce_sum(y) < 20 + tf.reduce_sum(tf.gather(m.table, [1, 2]))

    return tf.while_loop(is_small, lambda y: (y + tf.abs(m.b),), (x,))[0]


@function(IDS)
def every_read(m, ids):
    def reads():
        pairs = tf.stack([ids, ids], 1) % 3
        (w, b) = tf.raw_ops.IdentityN(input=[m.w.handle, m.b.handle])
        return {
            "rows": tf.nn.embedding_lookup(m.table, ids),
            "columns": tf.gather(m.table, ids % 3, axis=1),
            "batched": tf.raw_ops.ResourceGather(
                resource=w, indices=[[0, 2], [1, 1], [2, 0]], dtype=tf.float32, batch_dims=1
            ),
            "wide": m.table.sparse_read(tf.cast(ids, tf.int64)),
            "points": m.w.gather_nd(pairs),
            "shape": tf.raw_ops.VariableShape(input=m.table.handle, out_type=tf.int64),
            "ready": tf.raw_ops.VarIsInitializedOp(resource=b),
        }

    inner = tf.cond(tf.size(ids) > 0, reads, reads)
    return reads() | {f"inner_{key}": value for key, value in inner.items()}


def _extras(m, _):
    m.other = tf.Variable(numbers(3, 3, seed=1))
    m.constant = tf.constant(numbers(3, 3, seed=2))


@function(X, N, setup=_extras)
def chosen_handle(m, x, n):
    handle = tf.cond(n > 1, lambda: m.w.handle, lambda: m.other.handle)
    return x @ tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)


@function(X, N)
def shared_function(m, x, n):
    @tf.function(experimental_attributes={"_noinline": True})
    def total(variable):
        return tf.reduce_sum(variable)

    return repeat(n, lambda _, y: y + total(m.w) * total(m.b), x) - total(m.w)


@function(X, N, setup=_extras)
def captured_constants(m, x, n):
    return repeat(n, lambda _, y: y @ m.constant + m.b, x)


@function(X, N, jit_compile=True)
def compiled(m, x, n):
    return repeat(n, lambda i, y: tf.tanh(y @ m.w) + tf.gather(m.table, i), x)


@function(X, IDS)
def gradient(m, x, ids):
    with tf.GradientTape() as tape:
        y = repeat(3, lambda i, y: tf.tanh(y @ m.w) + tf.gather(m.table, i), x)
        y = tf.cond(ids[0] > 1, lambda: y * m.b, lambda: y + tf.gather(m.table, ids[0]))
    return [tf.convert_to_tensor(g) for g in tape.gradient(y, [m.w, m.b, m.table])]


@function(X, IDS)
def mapped(m, x, ids):
    rows = tf.map_fn(lambda i: tf.gather(m.table, i), ids, fn_output_signature=tf.float32)
    return rows, tf.scan(lambda a, row: a * m.b + row, x)


@function(IDS)
def dataset(m, ids):
    data = tf.data.Dataset.from_tensor_slices(ids).map(lambda i: tf.gather(m.table, i))
    data = data.filter(lambda row: tf.reduce_sum(row * m.b) > -100)
    return data.reduce(tf.zeros(3), lambda total, row: total * m.b + row)


@function(IDS)
def grouped_dataset(m, ids):
    data = tf.data.Dataset.from_tensor_slices(ids).group_by_window(
        lambda i: tf.cast(tf.gather(m.b, i % 3) > 0, tf.int64),
        lambda _, window: window.map(lambda i: tf.gather(m.table, i) * m.w[0]),
        window_size=2,
    )
    return data.reduce(tf.zeros(3), lambda total, row: 2 * total + row)


@function(X)
def batched(m, x):
    @tf.nondifferentiable_batch_function(1, 8, 100)
    def layer(rows):
        return rows @ m.w

    return layer(x)


_DTYPES = "bool uint8 int16 int64 uint64 float16 bfloat16 float64 complex64".split()  # noqa: SIM905


def _typed(m, _):
    m.typed = {name: tf.Variable(tf.cast(abs(numbers(2, 2)) * 3, name)) for name in _DTYPES}
    m.typed["strings"] = tf.Variable([[b"a", b""], [b"\xff\x00", b"long" * 99]])
    m.typed["word"] = tf.Variable("word")
    m.typed["scalar"] = tf.Variable(7)
    m.typed["empty"] = tf.Variable(tf.zeros([0, 2]))
    m.typed["shapeless"] = tf.Variable([1.0], shape=tf.TensorShape(None))
    m.typed["shapeless"].assign(numbers(2, 4))


@function(N, setup=_typed)
def every_type(m, n):
    return repeat(n, lambda _, y: {k: v.read_value() for k, v in m.typed.items()}, {**m.typed})


def _namesakes(m, _):
    m.layers = [tf.Variable(numbers(3, seed=seed), name="same") for seed in range(12)]


@function(X, setup=_namesakes)
def namesakes(m, x):
    return {f"y{i}": x + variable for i, variable in enumerate(m.layers)}


def _distributed(m, _):
    with tf.distribute.MirroredStrategy(["CPU:0"]).scope():
        m.mirrored = tf.Variable(numbers(3, seed=1))


@function(X, setup=_distributed)
def distributed(m, x):
    return x * m.mirrored


@function(X, IDS)
def awkward_keys(m, x, ids):
    return {"x": x @ m.w, "w": x + m.b, "a b": x, "a_b": -x, "NoOp": m.w, "_c:0": m.b}


@function(IDS)
def composite(m, ids):
    rows = tf.RaggedTensor.from_row_lengths(tf.gather(m.table, ids), [1, 0, 1])
    return {"ragged": rows, "sparse": tf.sparse.from_dense(m.w)}


@function(X, N)
def checked(m, x, n):
    tf.debugging.assert_less(n, 100)
    return x + m.b


@function(X)
def write_unused(m, x):
    y = x @ m.w
    m.b.assign_add([1.0, 1, 1])
    return y


@function(X, N, refusal=("writes the variable 'table'", "ResourceScatterUpdate"))
def write_deep(m, x, n):
    def write():
        m.table.scatter_update(tf.IndexedSlices(m.w[:1], [0]))
        return x

    return repeat(n, lambda i, y: tf.cond(i > 50, write, lambda: y + m.table[0]), x)


def _generator(m, _):
    m.generator = tf.random.Generator.from_seed(1)


@function(X, setup=_generator, refusal=("writes the variable 'StateVar'",))
def random_state(m, x):
    return x + m.generator.normal([3])


def _static_table(m, _):
    entries = tf.lookup.KeyValueTensorInitializer([1, 2], [10, 20])
    m.lookup = tf.lookup.StaticHashTable(entries, -1)


@function(IDS, setup=_static_table)
def table_in_loop(m, ids):
    return repeat(2, lambda _, y: m.lookup.lookup(y), ids)


@function(X, setup=_static_table)
def table_unused(m, x):
    return x @ m.w


def _mutable_table(m, _):
    m.lookup = tf.lookup.experimental.MutableHashTable(tf.int32, tf.int32, -1)
    m.lookup.insert([1], [10])


@function(IDS, setup=_mutable_table)
def restored_table(m, ids):
    return m.lookup.lookup(ids)


@function(IDS, setup=_mutable_table, refusal=("the table 'MutableHashTable'", "may write it"))
def written_table(m, ids):
    m.lookup.insert(ids, ids)
    return m.lookup.lookup(ids)


def _asset(m, folder):
    (path := folder.parent / "words.txt").write_text("word")
    m.asset = tf.saved_model.Asset(str(path))


@function(setup=_asset, refusal=("the asset 'words.txt'",))
def asset(m):
    return tf.io.read_file(m.asset)


@function(X, refusal=("the variable 'w' goes into", "(Size)"))
def handle_as_data(m, x):
    return x * tf.cast(tf.raw_ops.Size(input=m.w.handle), tf.float32)


@function(N, refusal=("chooses between the variable",))
def chosen_shape(m, n):
    handle = tf.cond(n > 1, lambda: m.w.handle, lambda: m.b.handle)
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)


def _flow(x, variable):
    w, table = variable("w", 3, 3), variable("table", 5, 3)

    def step(i, y):
        def inner():
            return repeat(2, lambda j, z: tf.tanh(z @ w) + tf.gather(table, i + j), y)

        def other():
            return y * tf.cast(v1.is_variable_initialized(w), tf.float32) - tf.gather(table, 0)

        return tf.cond(tf.equal(i % 2, 0), inner, other)

    rows = tf.map_fn(lambda row: row * w[0], x)  # TensorArrays are resources, but need no set-up.
    return {"y": repeat(4, step, x), "rows": rows, "w": tf.convert_to_tensor(w)}


@graph()
def flow(x, variable):
    return _flow(x, variable)


@graph(control_flow_v2=True, kinds=["resource"])
def functional_flow(x, variable):
    return _flow(x, variable)


@graph()
def partitioned(x, variable):
    table = variable("table", 7, 3, partitioner=v1.fixed_size_partitioner(3))
    w = variable("w", 3, 4, partitioner=v1.fixed_size_partitioner(2, axis=1))
    return {"y": (x + tf.nn.embedding_lookup(table, [6])) @ w, "table": tf.identity(table)}


@graph(kinds=["ref"])
def temporary(x, variable):
    total = tf.raw_ops.TemporaryVariable(shape=[3], dtype=tf.float32, var_name="total")
    total = v1.assign_add(v1.assign(total, variable("a", 3)), variable("bb", 3))
    return {"y": x + tf.raw_ops.DestroyTemporaryVariable(ref=total, var_name="total")}


@graph()
def swapped_names(x, variable):
    a, b = variable("a", 3), variable("bb", 3)
    return {"y": x * a - b, "saver": v1.train.Saver({"bb": a, "a": b})}


@graph()
def reshaped(x, variable):
    return {"y": x @ variable("w", 3, 2), "saver": v1.train.Saver(reshape=True)}


@graph(kinds=["resource"])
def handle_among_results(x, variable):
    @Defun(tf.resource, tf.float32, noinline=True)
    def inner(handle, x):
        return 2 * x, tf.identity(handle), -x

    @Defun(tf.resource, tf.float32, noinline=True)
    def outer(handle, x):
        a, handle, b = inner(handle, x)
        return a * tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32) + b

    return {"y": outer(variable("w", 3).handle, x)}


@graph()
def set_at_start(x, variable):
    a, b = variable("a", 3), variable("bb", 3)
    return {"y": x * a - b, "main_op": tf.group(a.assign([1.0, 2, 3]))}


@graph()
def inner_inputs(x, variable):
    _, right = tf.split(x * variable("unused", 3), [1, 2], 1)
    scale = v1.placeholder_with_default(2.0, [])
    sparse = v1.sparse_placeholder(tf.float32, [2, 2])
    y = right * scale * variable("a", 2) + tf.reduce_sum(sparse.values)
    inputs = {"right": right, "scale": scale, "sparse": sparse}
    return {"y": y, "twice": sparse * 2.0, "inputs": inputs}


@graph()
def write(x, variable):
    count = variable("count")
    with tf.control_dependencies([repeat(2, lambda _, y: y + count.assign_add(1.0), 0.0)]):
        return {"y": x + 1}


@graph(refusal=("the variable 'a' gets its value from",))
def computed_at_start(x, variable):
    a = variable("a", 3)
    return {"y": x * a, "main_op": tf.group(a.assign(a * 2))}


@graph(refusal=("the variable 'b' has no value",))
def unsaved(x, variable):
    a, b = variable("a", 3), variable("b", 3)
    return {"y": x * a + b, "saver": v1.train.Saver([a])}
