"""Gather the JSON that run.sh keeps from `xlnmt compare` and `xlnmt probe` into Markdown tables.

usage: python table.py RESULTS_FOLDER en-de,de-en...
"""

import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean

from tabulate import tabulate

from fairseq_xlnmt.files import read_json
from fairseq_xlnmt.metrics.bootstrap import SIGNIFICANCE_LEVEL, Estimate

Rows = dict[str, dict[str, str]]  # system -> column -> cell


def show(title: str, rows: Rows, note: str) -> None:
    table = [{"System": system, **cells} for system, cells in rows.items()]
    print(f"## {title}\n\n{tabulate(table, 'keys', 'pipe', disable_numparse=True)}\n\n{note}\n")


def show_translation(results: Path, pairs: list[str]) -> None:
    bleu: Rows = defaultdict(dict)
    repeats: Rows = defaultdict(dict)
    scores, signatures = defaultdict(list), set()
    for pair in pairs:
        comparison, csbt = read_json(results / f"compare.{pair}.json"), results / f"csbt.{pair}.json"
        signatures.add(f"`{comparison['signatures']['bleu']}`")
        repeats["references"][pair] = comparison["signatures"]["repeats"].rpartition(":")[2]
        for system in comparison["systems"]:
            name, estimate = system["name"], Estimate(**system["bleu"])
            marks = "\\*" * estimate.significant
            if name == "switch-glat" and csbt.exists():
                marks += "†" * Estimate(**read_json(csbt)["systems"][1]["bleu"]).significant
            bleu[name][pair] = f"{estimate.score:.1f} ± {estimate.half_width:.1f}{marks}"
            repeats[name][pair] = f"{system['repeats']['score']:.2f}"
            scores[name].append(estimate.score)
    for name, values in scores.items():
        bleu[name]["mean"] = f"{mean(values):.2f}" if len(values) == len(pairs) else ""
    legend = (
        "± is half the 95% confidence interval. \\* differs from transformer, and † from switch-glat-no-csbt, "
        f"at p < {SIGNIFICANCE_LEVEL} in a paired bootstrap test. {', '.join(sorted(signatures))}"
    )
    show("Test BLEU", bleu, legend)
    show("Repeated tokens", repeats, "The percentage of tokens that equal the one before.")


def show_probes(results: Path, systems: list[str]) -> None:
    probes: dict[str, Rows] = defaultdict(lambda: defaultdict(dict))
    for system in systems:
        for result in read_json(results / f"probe.{system}.json")["results"]:
            probes[result["probe"]][system][result["direction"]] = f"{result['accuracy']:.1f}"
    for name, rows in probes.items():
        show(name.capitalize(), rows, "Top-1 accuracy in percent, by cosine similarity in the embedding table.")


if __name__ == "__main__":
    folder, directions = Path(sys.argv[1]), sys.argv[2].split(",")
    show_translation(folder, directions)
    show_probes(folder, [system["name"] for system in read_json(folder / f"compare.{directions[0]}.json")["systems"]])
