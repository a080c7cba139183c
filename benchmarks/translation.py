"""Translation beside fairseq and CTranslate2, on the same threads: ``python -m benchmarks.translation [RUN...]``

Speeds are sentences a second, with the model loaded unless a row says otherwise. The text is halved at its median
length into short and long sentences. "Ours" is the speed of `Translator` over that row's.
"""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tabulate import tabulate

from benchmarks import translation_peers as peers
from fairseq_xlnmt.corpus.lines import read_text_lines
from fairseq_xlnmt.metrics.scoring import score

# One at a time is slow for the peers, so it gets every fifth sentence.
SINGLY_EVERY = 5


@dataclass
class Text:
    sources: list[str]  # the shortest first
    references: list[str]

    @classmethod
    def sample(cls, sources: list[str], references: list[str], size: int) -> "Text":
        # Translator would search a repeated line only once, which its peers do not.
        pairs = [pair for pair in dict(zip(sources, references, strict=True)).items() if pair[0].strip()]
        pairs = [pairs[index * len(pairs) // size] for index in range(size)] if size < len(pairs) else pairs
        return cls(*map(list, zip(*sorted(pairs, key=lambda pair: len(pair[0])), strict=True)))

    def halves(self, every: int = 1) -> list[list[str]]:
        middle = len(self.sources) // 2
        return [self.sources[:middle:every], self.sources[middle::every]]


def speeds(system: peers.System, parts: list[list[str]], beam: int, singly: bool) -> tuple[list[str], list[Any]]:
    """The translations, and the speed on all the parts and then on each."""
    results = [system(part, beam, singly) for part in parts]
    each = [len(found) / seconds for found, seconds in results]
    overall = sum(map(len, parts)) / sum(seconds for _, seconds in results)
    return [line for found, _ in results for line in found], [overall, *(each if len(parts) > 1 else [None, None])]


def compare(run: peers.Run, text: Text, args: argparse.Namespace) -> None:
    architecture = run.folder.config["model"]["_name"]
    systems = {"Translator": peers.translator(run), "fairseq-generate": peers.fairseq_generate(run)}
    if architecture == "transformer":
        systems["CTranslate2 int8"] = peers.ctranslate2_same_weights(run)
    if args.stock and any(args.stock.glob(f"data/train.{'-'.join(run.direction)}.*")):
        systems["CTranslate2 int8, the stock model"] = peers.ctranslate2_stock(args.stock, run.threads)

    def bleu(found: list[str]) -> float:
        return score(found, [text.references], run.direction[1], ["bleu"])["bleu"]["score"]

    rows = []
    for beam in args.beams or ([1] if "glat" in architecture else [1, 5]):
        ours = None
        for name, system in systems.items():
            found, batched = speeds(system, text.halves(), beam, singly=False)
            _, singly = speeds(system, text.halves(SINGLY_EVERY), beam, singly=True)
            ours = ours or (batched[0], singly[0])
            rows.append([name, beam, bleu(found), *batched, ours[0] / batched[0], *singly, ours[1] / singly[0]])
        found, batched = speeds(peers.xlnmt_translate(run), [text.sources], beam, singly=False)
        rows.append(["xlnmt translate, starting up included", beam, bleu(found), *batched])
    print(f"\n{run.path}: {architecture}, {'-'.join(run.direction)}, {len(text.sources)} sentences\n")
    columns = ["system", "beam", "BLEU", "batched", "short", "long", "ours", "one at a time", "short", "long", "ours"]
    print(tabulate(rows, columns, "github", floatfmt=["", "", ".2f", *[".1f", ".1f", ".1f", ".2f"] * 2]), flush=True)


def start_up(runs: list[peers.Run], texts: list[Text]) -> None:
    rows = []
    for run, text in zip(runs, texts, strict=True):
        line, beam = text.sources[len(text.sources) // 2], run.folder.config["decoding"]["beam"]
        interactive = [str(peers.BIN / "fairseq-interactive"), str(run.data.path), *run.fairseq_flags(beam)]
        ours = peers.first_translation(run.our_command(beam), line, "", run.threads)
        theirs = peers.first_translation(interactive, line, "D-", run.threads)
        rows.append([run.path, *ours, *theirs, theirs[0] / ours[0]])
    print("\nFrom starting the command to the first translation\n")
    columns = ["model", "xlnmt translate, s", "MB", "fairseq-interactive, s", "MB", "sooner"]
    print(tabulate(rows, columns, "github", floatfmt=["", ".2f", ".0f", ".2f", ".0f", ".1f"]), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("runs", nargs="*", type=Path, metavar="RUN", help="folders of xlnmt train (default: all those under runs/)")
    add("--stock", type=Path, help="a folder of benchmarks/stock_recipe.sh, to set beside the runs of its languages")
    add("--text", nargs=2, type=Path, metavar=("SOURCE", "REFERENCE"), help="default: each run's test split")
    add("--sentences", type=int, default=200, help="how many, spread over the text (200)")
    add("--beams", nargs="+", type=int, help="default: 1 and 5, or 1 for a one-pass model")
    add("--threads", type=int, default=1)
    add("--no-start-up", action="store_true", help="leave out the table of start-up times")
    args = parser.parse_args()
    paths = args.runs or sorted(config.parents[1] for config in Path("runs").glob("**/model/config.json"))
    if not paths:
        sys.exit("there is no trained model under runs/; run `make demo` first, or name a folder of xlnmt train")
    runs, texts = [peers.Run(path, args.threads) for path in paths], []
    for run in runs:
        sides = args.text or run.data.text_paths("test", run.direction)[:2]
        sources, references = (list(read_text_lines(side)) for side in sides)
        texts.append(Text.sample(sources, references, args.sentences))
    print(f"Threads: {args.threads}")
    if not args.no_start_up:  # before any model is loaded, since a command's peak memory starts from its parent's
        start_up(runs, texts)
    for run, text in zip(runs, texts, strict=True):
        compare(run, text, args)


if __name__ == "__main__":
    main()
