"""Compare the verdicts on XLA modules with real releases, and record theirs in tests/fixtures/.

    python -m tests.conformance.confirm_xla 2.13=python3.11 2.15=python3.11 2.19=python3.11 ...

Each release, and the one that runs this, calls every export of xla_exports.py three times: as it
is; forced, with the release's own version and no check of the platform; and as `retarget` leaves
it, unless that refuses. The exit status is 1 if `check` is wrong, or if a retargeted model fails or
gives other numbers.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

import tfmsg
from tests import xla_models
from tests.conformance.confirm_releases import ask, parse_releases
from tfmsg.ops import find_release


def results(python, paths):
    """Return the result of each model, or None where it fails."""
    answers = ask(python, list(paths.values()), "xla_judge.py")
    found = [json.loads(answer[3:]) if answer.startswith("OK ") else None for answer in answers]
    return dict(zip(paths, found, strict=True))


def variants(exports, release, folder):
    paths = {}
    for name, path in exports.items():
        paths[name, "as_is"] = path
        paths[name, "forced"] = xla_models.forced(path, folder / f"{name}-forced", release)
        try:
            model = tfmsg.retarget(path, release, device="cpu")
        except tfmsg.UnimplementedError:
            continue
        model.save(folder / name)
        paths[name, "retargeted"] = folder / name
    return paths


def mistakes(paths, release, found, expected):
    for (name, way), path in paths.items():
        result = found[name, way]
        if tfmsg.check(path, release, device="cpu").ok != (result is not None):
            yield f"{release}, {name}, {way}: check is wrong"
        elif way == "retargeted" and not np.allclose(result, expected[name], atol=1e-6):
            yield f"{release}, {name}: the retargeted model gives {result}"


def main():
    pythons, record, wrong = parse_releases(__doc__), {}, []
    pythons[find_release(None).name] = sys.executable
    with tempfile.TemporaryDirectory() as scratch:
        exports = xla_models.unpack(Path(scratch, "exports"))
        expected = results(sys.executable, exports)
        expected["cuda"] = expected["dense"]  # The same function.
        for release, python in pythons.items():
            paths = variants(exports, release, Path(scratch, release))
            found = results(python, paths)
            wrong += mistakes(paths, release, found, expected)
            record[release] = {
                way: [name for name in exports if found[name, way] is not None]
                for way in ("as_is", "forced")
            }
            print(release, {way: len(names) for way, names in record[release].items()})
    lines = ",\n".join(f' "{release}": {json.dumps(ran)}' for release, ran in record.items())
    xla_models.VERDICTS.write_text(f"{{\n{lines}\n}}\n")
    sys.exit("\n".join(wrong) or 0)


if __name__ == "__main__":
    main()
