"""The `tfmsg` process."""

import gc


def run() -> None:
    # Commands make many small objects and few cycles, so the collector can run seldom.
    gc.set_threshold(200_000)
    try:
        from tfmsg.cli import main

        main(prog_name="tfmsg")
    except KeyboardInterrupt:  # While starting. Later ones are the commands' to handle.
        raise SystemExit(130) from None
    finally:
        gc.freeze()  # Or Python would search all of it for cycles once more as it exits.


if __name__ == "__main__":
    run()
