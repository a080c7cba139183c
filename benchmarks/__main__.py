"""Every speed table, one after another: ``make bench``. Run it on an idle machine."""

import argparse
import subprocess
import sys
from pathlib import Path

from fairseq_xlnmt.corpus.data_folder import DataFolder
from fairseq_xlnmt.runtime.checkpoint import Checkpoint

DEMO = Path("runs/demo/run")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("runs", nargs="*", type=Path, metavar="RUN", help="the first needs an encoder (default: the demo)")
runs = parser.parse_args().runs or [DEMO]
if runs == [DEMO] and not (DEMO / "model").exists():
    subprocess.run(["examples/demo/run.sh", DEMO.parent], check=True)

data = DataFolder.open(Checkpoint.read(runs[0]).data)
tables = {
    "training": [data.path],
    "translation": runs,
    "server": [runs[0] / "model", data.text_paths("test", data.directions[0])[0]],
    "prepare": [],
    "scoring": [],
    "limits": [],
}
for name, arguments in tables.items():
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=True)
