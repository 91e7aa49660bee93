"""Letting XLA modules run in an older TensorFlow, or on a CPU. The modules themselves never change.

The rules:
    XlaCallModule(version=10, use_shardy_partitioner) -> XlaCallModule(version=9), or whichever is
        the newest version of the release, if the module uses nothing that a later one brought.
    XlaCallModule(platforms=["CUDA"]) -> the same with disabled_checks=["platform"], if the module
        holds nothing that belongs to one platform. Before version 6, which cannot disable checks,
        the CPU takes the place of the first platform.
"""

from __future__ import annotations

from collections import Counter

from tfmsg.graph import Graph, Value
from tfmsg.ops import WITH_DISABLED_CHECKS, XLA_MODULE_OP, Release, XlaModule, xla_support


def lower_xla_versions(graph: Graph, release: Release) -> Counter[str]:
    """Lower each XlaCallModule's version to one that the release runs, if that is exact."""
    versions = xla_support(release).versions

    def lower_version(value: Value) -> Value | None:
        attrs = value.producer.proto.attr
        module = XlaModule(attrs)
        if module.version is None or module.oldest_version is None or not versions:
            return None
        if not module.oldest_version <= versions[-1] < module.version:
            return None
        attrs["version"].i = versions[-1]
        # This attr came with version 10, and has no effect on a module that fits an older version.
        attrs.pop("use_shardy_partitioner", None)
        return value

    number = graph.rewrite(lower_version, op=XLA_MODULE_OP, once=True, exact=True)
    return Counter({f"lowered the version of {XLA_MODULE_OP}": number})


def allow_xla_on_cpu(graph: Graph) -> Counter[str]:
    """Let a CPU compile each portable XLA module that was exported for other platforms."""
    number = graph.rewrite(_skip_platform_check, op=XLA_MODULE_OP, once=True, exact=True)
    return Counter({f"let a CPU run an {XLA_MODULE_OP} that is for another platform": number})


def _skip_platform_check(value: Value) -> Value | None:
    attrs = value.producer.proto.attr
    module = XlaModule(attrs)
    if module.runs_on_cpu or not module.is_portable:
        return None
    if (module.version or 0) < WITH_DISABLED_CHECKS:
        attrs["platforms"].list.s[0] = b"CPU"
    else:
        attrs["disabled_checks"].list.s.append(b"platform")
    return value
