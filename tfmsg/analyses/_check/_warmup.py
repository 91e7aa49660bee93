"""That a server can replay the model's warmup requests. If it cannot, it refuses the model."""

from __future__ import annotations

from tfmsg.analyses._check._report import Findings, Place
from tfmsg.errors import Error
from tfmsg.models import Model, parts_of
from tfmsg.saved_model import as_served, follow_signatures, log_problems, read_warmup


def check_warmup(model: Model, out: Findings) -> None:
    """Check the requests as `save` would write them. A graph that is not served has none."""
    if model.kind != "SavedModel" or "serve" not in model.tags:
        return
    parts = parts_of(model)
    try:
        logs = read_warmup(follow_signatures(parts.files, parts.root)[0])
        signatures = as_served(model.signatures, parts.graph) if logs else {}
    except Error as error:
        out.error("warmup", f"a server cannot replay the warmup requests: {error}.")
        return
    for index, log in enumerate(logs):
        place = Place(item=f"warmup request {index}")
        for text, is_certain in log_problems(log, signatures):
            if not text.endswith(("?", ".")):
                text += "."
            if is_certain:
                out.error("warmup", f"a warmup request fails, and stops the server: {text}", place)
            else:
                out.warning("warmup", f"a warmup request may fail: {text}", place)
