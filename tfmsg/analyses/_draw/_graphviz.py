"""Running Graphviz, which lays a drawing out."""

import shutil
import subprocess

from tfmsg.errors import UnavailableError

_LAYOUT_SECONDS = 120


def render(dot: str, *options: str) -> bytes:
    """Return what the program `dot` makes of this text."""
    program = shutil.which("dot")
    if program is None:
        raise UnavailableError(
            "SVG and PNG need Graphviz, and its program `dot` is not on the PATH. Install it "
            "(apt install graphviz, brew install graphviz), or ask for DOT or Mermaid instead"
        )
    try:
        done = subprocess.run(
            [program, *options], input=dot.encode(), capture_output=True, timeout=_LAYOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise UnavailableError(
            f"Graphviz took over {_LAYOUT_SECONDS} seconds; draw fewer nodes, or ask for DOT"
        ) from None
    except OSError as error:
        raise UnavailableError(f"cannot run {program}: {error.strerror}") from None
    if done.returncode:
        raise UnavailableError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
