"""`diff` and `digest`: compare two models by content, ignoring how they were written down.

Both work on one canonical form, which `_model.py` builds. There a function is identified by a hash
of its body and of its callees, so generated numbers such as the 512 in `__inference_call_512` do
not matter.
"""

from __future__ import annotations

from tfmsg.analyses._diff._change import Change, importance, without_implied
from tfmsg.analyses._diff._compare import ModelComparison
from tfmsg.analyses._diff._files import only_one_has_files
from tfmsg.analyses._diff._model import canonical_model, canonical_pair
from tfmsg.errors import FailedPreconditionError
from tfmsg.models import Source, as_model

__all__ = ["Change", "diff", "digest"]


def digest(model: Source, *, variables: bool = True) -> str:
    """Return a hash that is equal for two models exactly when their diff is empty.

    Args:
        model: A path, bytes, a Model, a message or a graph.
        variables: Whether the checkpoint's values count. If false, it is not read.

    Returns:
        A SHA-256 in hexadecimal. It may change from one release of tfmsg to the next.
    """
    return canonical_model(as_model(model), variables=variables).digest()


def diff(a: Source, b: Source, *, variables: bool = True) -> list[Change]:
    """Return the changes from one model to another, most important first.

    The order of nodes and functions, default attrs and debug info are ignored. So are the numbers
    in generated names, such as the 512 in `__inference_call_512`.

    Args:
        a: The older model: a path, bytes, a Model, a message or a graph.
        b: The newer model, likewise.
        variables: Whether to compare the checkpoints. If false, they are not read.

    Raises:
        FailedPreconditionError: `variables` is true, and only one of two SavedModels has a folder.
    """
    models = as_model(a), as_model(b)
    if variables and only_one_has_files(*models):
        raise FailedPreconditionError(
            "one SavedModel came from bytes or a stream, so its checkpoint cannot be compared. "
            "Load it by its path, or pass variables=False (--no-variables)"
        )
    comparison = ModelComparison(*canonical_pair(*models, variables=variables))
    return sorted(without_implied(list(comparison.changes())), key=importance)
