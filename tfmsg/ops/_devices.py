"""Device names, such as `/job:worker/task:1/device:GPU:0`."""

import re

from tfmsg.errors import InvalidArgumentError

_NAME = r"[A-Za-z]\w*|\*"
_PART = re.compile(
    rf"job:(?P<job>{_NAME})|replica:(?P<replica>\d+|\*)|task:(?P<task>\d+|\*)"
    rf"|(?:device:|(?=(?:cpu|gpu|CPU|GPU):))(?P<type>{_NAME})(?::(?P<id>\d+|\*))?",
    re.ASCII,
)


def device_parts(device: str) -> dict[str, str] | None:
    """Parse a device name into its job, replica, task, type and id. Return None if invalid."""
    parts: dict[str, str] = {}
    for text in filter(None, device.split("/")):
        if not (match := _PART.fullmatch(text)):
            return None
        parts |= {key: value for key, value in match.groupdict().items() if value}
        if text.startswith(("cpu:", "gpu:")):  # The spelling of early releases.
            parts["type"] = parts["type"].upper()
    return {key: value for key, value in parts.items() if value != "*"}


def merge_devices(own: str, outer: str) -> str:
    """Return the device `own`, with its unspecified parts taken from `outer`."""
    ours, theirs = device_parts(own), device_parts(outer)
    if not own or ours is None or theirs is None:
        return own or outer
    parts = theirs | ours
    task = "".join(f"/{key}:{parts[key]}" for key in ("job", "replica", "task") if key in parts)
    return f"{task}/device:{parts['type']}:{parts.get('id', '*')}" if "type" in parts else task


def is_for_cpu(device: str | None) -> bool:
    """Return True for `device="cpu"` and False for None. Raise for any other value."""
    if device is not None and str(device).lower() != "cpu":
        raise InvalidArgumentError(
            f"device must be 'cpu' or None, not {device!r}; only the kernels of CPUs are known"
        )
    return device is not None
