"""The entry point of the `tfmsg` command, and of `python -m tfmsg`."""

import gc
import os


def run() -> None:
    """Run the command line, with the garbage collector tuned for a short-lived process."""
    # Commands make many small objects and few cycles, so the collector can run seldom.
    gc.set_threshold(200_000)
    # NumPy's BLAS would start a thread for each core, and no command multiplies matrices.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        from tfmsg.cli import main

        main(prog_name="tfmsg")
    # This catches Ctrl-C during the imports. A running command handles Ctrl-C itself.
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    finally:
        gc.freeze()  # Skip the full garbage collection that Python would run on exit.


if __name__ == "__main__":
    run()
