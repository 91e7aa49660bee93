"""Run every benchmark, or those whose names are given, and print a Markdown table."""

import compileall
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
PRINT_ROWS = "from benchmarks.bench_{} import rows\nfor row in rows(): print(row, flush=True)"

names = sorted(path.stem.removeprefix("bench_") for path in ROOT.glob("benchmarks/bench_*.py"))
if unknown := set(sys.argv[1:]) - set(names):
    sys.exit(f"no benchmark named {', '.join(unknown)}; there are: {', '.join(names)}")

# pip compiled the peers when it installed them, and an editable install is not compiled.
compileall.compile_dir(ROOT / "tfmsg", quiet=1)

print("| Job | tfmsg | Peer | Ratio | Target |\n|---|---|---|---|---|", flush=True)
for name in sys.argv[1:] or names:
    # A process each: memory that one group left with the allocator would spare the next its faults.
    subprocess.run([sys.executable, "-c", PRINT_ROWS.format(name)], cwd=ROOT, check=True)
