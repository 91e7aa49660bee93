"""Branches and loops from Python callables, laid out as TensorFlow's gradients expect them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tfmsg._wording import brief
from tfmsg.errors import InvalidArgumentError, WrongTypeError
from tfmsg.graph import Value, building
from tfmsg.ops import FunctionRef
from tfmsg.schema import DataType
from tfmsg.specs import TensorSpec, TypeSpec, leaves, structure_text
from tfmsg.tensors import TensorShape
from tfmsg.tracing._scope import Scope, current_scope
from tfmsg.tracing._structures import (
    Path,
    component_specs,
    from_tensors,
    map_leaves,
    specs_of,
    tensors_in,
)

# With this attr, TensorFlow lowers If and While to Switch and Merge, so it can prune and schedule
# the nodes of their functions.
_LOWERED = "_lower_using_switch_merge"


def cond(pred: Value | bool, true_fn: Callable[[], Any], false_fn: Callable[[], Any]) -> Any:
    """Add a branch to the function that is being traced, as `tf.cond` does, and return its results.

    Both callables are traced once, and may use outer values. When the graph runs, only the chosen
    one computes and has side effects.

    Args:
        pred: A scalar bool Value.
        true_fn: Takes no arguments, and returns a Value or a nested structure of them.
        false_fn: Likewise, with the same structure and data types.
    """
    scope = current_scope("tfmsg.cond")
    _require_callables(true_fn=true_fn, false_fn=false_fn)
    pred = _predicate(scope, pred, "cond's pred")
    then, otherwise = scope.inner_pair("cond_true", "cond_false")
    if_true, if_false = then.run(true_fn), otherwise.run(false_fn)
    specs, other_specs = specs_of(if_true), specs_of(if_false)
    if _layout(specs) != _layout(other_specs):
        raise InvalidArgumentError(
            f"cond's branches must return the same structure and types, but true_fn returns "
            f"{structure_text(specs)} and false_fn {structure_text(other_specs)}"
        )
    pairs = list(zip(tensors_in(if_true), tensors_in(if_false), strict=True))
    attrs = {
        "then_branch": FunctionRef(then.name),
        "else_branch": FunctionRef(otherwise.name),
        "output_shapes": [_common_shape(a.shape, b.shape) for a, b in pairs],
        _LOWERED: True,
    }
    then.add_results(tensors_in(if_true))
    otherwise.add_results(tensors_in(if_false))
    node = scope.add("StatelessIf", [pred, then.passed], attrs, "cond")
    # If shape inference proves which branch runs, the If's outputs get that branch's shapes.
    # TensorFlow still builds the other branch's gradient, and fails if that branch's shapes differ.
    # In that case, replace the If by a call of the branch that runs.
    for taken, skipped in (then, otherwise), (otherwise, then):
        results = zip(node.outputs, skipped.graph.results, strict=True)
        if not all(output.shape.is_compatible_with(result.shape) for output, result in results):
            scope.graph.remove(node)
            node = scope.add("PartitionedCall", [taken.passed], {"f": FunctionRef(taken.name)})
            break
    return from_tensors(_common_specs(specs, other_specs), node.outputs)


def while_loop(
    cond: Callable[..., Value],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    shape_invariants: Sequence[Any] | None = None,
    *,
    maximum_iterations: int | Value | None = None,
) -> Any:
    """Add a loop to the function that is being traced, as `tf.while_loop` does.

    Both callables are traced once, and may use outer values. The result is the loop variables
    after the last trip, in the structure of `loop_vars`.

    Args:
        cond: Takes the loop variables, and returns a scalar bool Value.
        body: Takes them too, and returns their next values.
        loop_vars: A list or a tuple of first values: Values, numbers, arrays or nested structures.
        shape_invariants: A TensorShape for each variable, if a shape changes from trip to trip.
        maximum_iterations: The most trips to make.
    """
    scope = current_scope("tfmsg.while_loop")
    _require_callables(cond=cond, body=body)
    if not isinstance(loop_vars, list | tuple) or not loop_vars:
        raise WrongTypeError(f"loop_vars must be a list of first values, not {brief(loop_vars)}")
    first = scope.tensors(loop_vars)
    specs = specs_of(first)
    shapes = _invariants(specs, shape_invariants)
    loop = _Loop(scope, maximum_iterations)
    positions = [loop.carry(v, shape) for v, shape in zip(tensors_in(first), shapes, strict=True)]

    def variables(values: Sequence[Value]) -> Any:
        return from_tensors(specs, [values[position] for position in positions])

    with building(loop.cond):
        goes_on = cond(*variables(loop.cond.graph.arguments))
    following = loop.body.run(body, *variables(loop.body.graph.arguments))
    if len(loop_vars) == 1 and _layout(specs_of([following])) == _layout(specs):
        following = [following]
    if _layout(specs_of(following)) != _layout(specs):
        raise InvalidArgumentError(
            f"while_loop's body must return the structure and types of loop_vars, "
            f"{structure_text(specs)}, but returns {structure_text(specs_of(following))}"
        )
    for position, value, shape in zip(positions, tensors_in(following), shapes, strict=True):
        if not value.shape.is_subtype_of(shape):
            raise InvalidArgumentError(
                f"a loop variable enters with the shape {shape}, and has {value.shape} after one "
                "trip. Give while_loop shape_invariants that cover both"
            )
        loop.following[position] = value
    return variables(loop.close(_predicate(loop.cond, goes_on, "the result of while_loop's cond")))


def map_fn(fn: Callable[[Any], Any], elems: Any) -> Any:
    """Apply a callable to each row of a tensor, as `tf.map_fn` does, and stack the results.

    Args:
        fn: Takes one row, and returns a Value or a nested structure of them, of any types. It is
            traced once, and may use outer values. Its results need one shape for all rows.
        elems: A Value or an array, or a nested structure of them with equally many rows.
    """
    scope = current_scope("tfmsg.map_fn")
    _require_callables(fn=fn)
    elems = scope.tensors(elems)
    specs, tensors = _dense_specs(elems, "map_fn's elems"), tensors_in(elems)
    known_length = _row_count(tensors)
    length = scope.apply("Shape", tensors[0])[0]
    loop = _Loop(scope, None)
    body, position = loop.body, loop.carry(scope.constant(0), TensorShape([]))
    index = body.graph.arguments[position]

    rows = []
    for tensor in tensors:
        sizes = _element_shape(tensor.shape[1:])
        items = scope.apply("TensorListFromTensor", tensor, sizes)
        rows.append(
            body.apply("TensorListGetItem", items, index, sizes, element_dtype=tensor.dtype)
        )
    result = body.run(fn, from_tensors(specs, rows))
    result_specs = _dense_specs(result, "the result of map_fn's fn")

    # The TensorLists that collect `fn`'s results are the last loop variables to be added, because
    # their dtypes are known only after `fn` has been traced.
    lists = []
    for value in tensors_in(result):
        sizes = _element_shape(value.shape)
        empty = scope.apply("TensorListReserve", sizes, length, element_dtype=value.dtype)
        at = loop.carry(empty, TensorShape([]))
        loop.following[at] = body.apply("TensorListSetItem", body.graph.arguments[at], index, value)
        lists.append((at, sizes, value.dtype))
    loop.following[position] = body.apply("AddV2", index, 1)
    outputs = loop.close(loop.cond.apply("Less", loop.cond.graph.arguments[position], length))
    count = -1 if known_length is None else known_length
    stacked = [
        scope.apply("TensorListStack", outputs[at], sizes, element_dtype=dtype, num_elements=count)
        for at, sizes, dtype in lists
    ]
    return from_tensors(result_specs, stacked)


class _Loop:
    """Builds a While node, with its condition and its body.

    TensorFlow's gradient of a While expects the first two loop variables to be the iteration
    counter and the maximum number of iterations.

    Attributes:
        cond: The function that decides whether to go on.
        body: The function that runs one iteration.
        following: The next value of each variable, by position. Other arguments stay as they are.
    """

    def __init__(self, scope: Scope, limit: int | Value | None) -> None:
        self._scope, self._has_limit = scope, limit is not None
        self.cond, self.body = scope.inner_pair("while_cond", "while_body")
        self._shapes: dict[int, TensorShape] = {}
        most = scope.tensor(-1 if limit is None else limit)
        is_integer = most.dtype in (DataType.DT_INT32, DataType.DT_INT64)
        if not is_integer or not most.shape.is_compatible_with([]):
            raise InvalidArgumentError(
                f"maximum_iterations must be one integer, not {structure_text(specs_of(most))}"
            )
        self.carry(scope.constant(0, most.dtype), TensorShape([]))
        self.carry(most, most.shape)
        self.following = {0: self.body.apply("AddV2", self.body.graph.arguments[0], 1)}

    def carry(self, first: Value, shape: TensorShape) -> int:
        """Add a loop variable, and return its position."""
        position = self.body.pass_in(first, shape)
        self._shapes[position] = shape
        return position

    def close(self, goes_on: Value) -> tuple[Value, ...]:
        """Add the While node, with `goes_on` as its condition, and return its outputs."""
        cond, body = self.cond, self.body
        if self._has_limit:
            is_within = cond.apply("Less", *cond.graph.arguments[:2])
            goes_on = cond.apply("LogicalAnd", is_within, goes_on)
        cond.add_results([goes_on])
        for position, argument in enumerate(body.graph.arguments):
            if position in self.following:
                body.add_results([self.following[position]])
            else:
                body.add_result(argument)
        attrs = {
            "cond": FunctionRef(cond.name),
            "body": FunctionRef(body.name),
            "output_shapes": [self._shapes.get(i, v.shape) for i, v in enumerate(body.passed)],
            "_num_original_outputs": len(body.passed),
            _LOWERED: True,
        }
        return self._scope.add("StatelessWhile", [body.passed], attrs, "while").outputs


def _require_callables(**given: object) -> None:
    for name, function in given.items():
        if not callable(function):
            raise WrongTypeError(f"{name} must be a callable, not {brief(function)}")


def _predicate(scope: Scope, given: Any, role: str) -> Value:
    """Return a condition as a scalar bool."""
    value = scope.tensor(given)
    is_single = all(size in (None, 1) for size in value.shape.dims or ())
    if value.dtype != DataType.DT_BOOL or not is_single:
        raise InvalidArgumentError(
            f"{role} must be one bool, not {structure_text(specs_of(value))}"
        )
    if value.shape.rank == 0:
        return value
    return scope.apply("Reshape", value, scope.constant([], "int32"))


def _layout(specs: Any) -> Any:
    """Return a structure of specs without its shapes, to compare only nesting and dtypes."""
    if isinstance(specs, Mapping):
        return {key: _layout(item) for key, item in specs.items()}
    if isinstance(specs, list | tuple):
        return [_layout(item) for item in specs]
    if isinstance(specs, TensorSpec):
        return specs.dtype
    if isinstance(specs, TypeSpec):
        return specs.kind, tuple(part for part in specs.state if not isinstance(part, TensorShape))
    return specs


def _common_shape(a: TensorShape, b: TensorShape) -> TensorShape:
    if a.rank is None or a.rank != b.rank:
        return TensorShape(None)
    return TensorShape([x if x == y else None for x, y in zip(a, b, strict=True)])


def _common_specs(specs: Any, others: Any) -> Any:
    """Merge the result specs of a cond's two branches, `specs` and `others`.

    A sparse or ragged tensor gets a shape that covers both branches. Other specs stay as they are
    in `specs`.
    """
    rest = (leaf for _, leaf in leaves(others))

    def widen(_: Path, spec: Any) -> Any:
        other = next(rest)
        if not isinstance(spec, TypeSpec) or spec == other:
            return spec
        # The constructor of a built-in TypeSpec takes the items of `spec.state`, the first of which
        # is the shape.
        widened: Any = type(spec)
        return widened(_common_shape(spec.state[0], other.state[0]), *spec.state[1:])

    return map_leaves(widen, specs)


def _invariants(specs: Any, given: Any) -> list[TensorShape]:
    """Return the shape invariant of each tensor among the flattened loop variables."""
    if specs is None:
        return []
    if isinstance(specs, TypeSpec):
        return [part.shape for part in component_specs(specs)]
    if isinstance(specs, TensorSpec):
        if given is None:
            return [specs.shape]
        shape = given.shape if isinstance(given, TensorSpec) else TensorShape(given)
        if not specs.shape.is_subtype_of(shape):
            raise InvalidArgumentError(
                f"a loop variable's first value has the shape {specs.shape}, which its shape "
                f"invariant {shape} does not cover"
            )
        return [shape]
    keys: Any = sorted(specs) if isinstance(specs, Mapping) else range(len(specs))
    if given is None:
        given = dict.fromkeys(keys)
    elif not _has_same_keys(specs, given):
        raise InvalidArgumentError(
            f"shape_invariants must have the structure {structure_text(specs)}, not {brief(given)}"
        )
    return [shape for key in keys for shape in _invariants(specs[key], given[key])]


def _has_same_keys(specs: Any, given: Any) -> bool:
    if isinstance(specs, Mapping):
        return isinstance(given, Mapping) and given.keys() == specs.keys()
    return isinstance(given, list | tuple) and len(given) == len(specs)


def _dense_specs(structure: Any, role: str) -> Any:
    specs = specs_of(structure)
    if any(isinstance(leaf, TypeSpec) for _, leaf in leaves(specs)):
        raise InvalidArgumentError(f"{role} must be dense tensors, not {structure_text(specs)}")
    return specs


def _row_count(tensors: list[Value]) -> int | None:
    """Return how many rows the tensors have, if that is known."""
    counts = {tensor.shape[0] for tensor in tensors if tensor.shape.rank} - {None}
    if not tensors or len(counts) > 1 or any(tensor.shape.rank == 0 for tensor in tensors):
        raise InvalidArgumentError(
            "map_fn's elems must be tensors with equally many rows, not "
            f"{structure_text(specs_of(tensors))}"
        )
    return next(iter(counts), None)


def _element_shape(shape: TensorShape) -> Any:
    """Return a shape as the `element_shape` input of TensorList ops, with -1 for unknown."""
    import numpy as np

    dims = shape.dims
    return np.array(
        -1 if dims is None else [-1 if size is None else size for size in dims], "int32"
    )
