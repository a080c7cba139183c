"""Every speed table, one after another: ``make bench``. Run it on an idle machine."""

import argparse
import subprocess
import sys
from pathlib import Path

from fairseq_xlnmt.corpus.data_folder import DataFolder
from fairseq_xlnmt.runtime.checkpoint import Checkpoint

DEMO = Path("runs/demo/run")

parser = argparse.ArgumentParser(description=__doc__)
add = parser.add_argument
add("runs", nargs="*", type=Path, metavar="RUN", help="the first needs an encoder (default: the demo)")
add("--reach", nargs=2, action="append", default=[], metavar=("RUN", "BLEU"), help="see benchmarks.convergence")
add("--stock", help="see benchmarks.translation")
add("--pairs", default="100000", help="see benchmarks.prepare")
args = parser.parse_args()
runs = args.runs or [DEMO]
if runs == [DEMO] and not (DEMO / "model").exists():
    subprocess.run(["examples/demo/run.sh", DEMO.parent], check=True)

data = DataFolder.open(Checkpoint.read(runs[0]).data)
tables = [
    ["training", data.path],
    *(["convergence", *reach] for reach in args.reach),
    ["translation", *runs, *(["--stock", args.stock] if args.stock else [])],
    ["server", runs[0] / "model", data.text_paths("test", data.directions[0])[0]],
    ["prepare", "--pairs", args.pairs],
    ["scoring"],
    ["limits"],
]
for name, *arguments in tables:
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=True)
