"""The built-in shape rules, in one file for each family of ops. Importing this registers them."""

from tfmsg.shapes._rules import (  # noqa: F401
    arrays,
    control_flow,
    convolution,
    elementwise,
    indexing,
    layers,
    linear_algebra,
    lists,
    media,
    pipelines,
    ragged,
    reductions,
    slicing,
    sources,
    sparse,
    state,
    strings,
)
