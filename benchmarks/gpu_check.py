"""Check CUDA against the CPU, and time it beside stock fairseq: ``make gpu-check``

Each architecture learns a toy task on the GPU in two calls, so that it resumes. It must then translate
the same on the GPU and on the CPU.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import torch
from support import write_tiny_xlnet, write_toy_corpus
from tabulate import tabulate

from benchmarks.prepare import write_corpus
from benchmarks.training import step_speeds
from fairseq_xlnmt.corpus.data_folder import DataFolder
from fairseq_xlnmt.metrics.scoring import score
from fairseq_xlnmt.runtime.fairseq_engine import FairseqEngine, load_model
from fairseq_xlnmt.runtime.model_folder import ModelFolder
from fairseq_xlnmt.runtime.search_options import SearchOptions
from fairseq_xlnmt.text.learning import PipelineOptions
from fairseq_xlnmt.text.translation import translate_lines
from fairseq_xlnmt.workflows.export import export
from fairseq_xlnmt.workflows.prepare import prepare
from fairseq_xlnmt.workflows.train import run_training, training_command

# preset, data, flags
CASES = [
    ("transformer", "plain", []),
    ("xlnet-transformer", "encoder", []),
    ("xlnet-transformer", "encoder", ["--fp16"]),
    ("xlnet-transformer", "encoder", ["--amp"]),
    ("bert-fused", "encoder", ["--fp16"]),
    ("rnnsearch", "plain", ["--fp16"]),
    ("convs2s", "plain", ["--fp16"]),
    ("multilingual-transformer", "multilingual", ["--fp16"]),
    ("switch-glat", "multilingual", ["--fp16"]),
]
LEARNT_BLEU, AGREEING_SHARE = 50, 0.95


def prepare_toys(scratch: Path) -> None:
    corpus = [write_toy_corpus(scratch / "corpus", ("zh", "ms", "en")) / "train"]
    encoder = PipelineOptions(encoder=str(write_tiny_xlnet(scratch / "xlnet")))
    prepare([("zh", "ms")], corpus, scratch / "plain")
    prepare([("zh", "ms")], corpus, scratch / "encoder", options=encoder)
    prepare([("zh", "ms"), ("zh", "en"), ("ms", "zh"), ("en", "zh")], corpus, scratch / "multilingual")


def check(preset: str, data: Path, flags: list[str], run: Path, updates: int, device: str) -> tuple[float, float]:
    """Test BLEU on the device, and the share of sentences on which the CPU agrees."""
    for stop in (["--stop-time-hours", "0.0003"], []):
        run_training(training_command(data, preset, run, ["--max-update", str(updates), *flags, *stop]), run)
    task, model = load_model(ModelFolder.open(export(run, run / "model", scores=False)))
    folder, direction, options = DataFolder.open(data), ("zh", "ms"), SearchOptions(**task.decoding_defaults(model))

    def translate(place: str) -> list[str]:
        engine, lines = FairseqEngine(task, [model.to(place)]), folder.sources("test", direction)
        found = translate_lines(lines, task.pipeline, direction, lambda ids: engine.search(ids, direction, options))
        return [translations[0].text for translations in found]

    on_cpu, on_device = translate("cpu"), translate(device)
    bleu = score(on_device, folder.references("test", direction), "ms", ["bleu"])["bleu"]["score"]
    return bleu, sum(map(str.__eq__, on_cpu, on_device)) / len(on_cpu)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=600, help="for each architecture")
    parser.add_argument("--rehearse", action="store_true", help="run the same steps on the CPU, in float32")
    args = parser.parse_args()
    if not args.rehearse and not torch.cuda.is_available():
        sys.exit(f"There is no GPU that torch {torch.__version__} can use, so nothing was checked.")
    device = "cpu" if args.rehearse else "cuda"
    rows = []
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        prepare_toys(scratch)
        for number, (preset, data, precision) in enumerate(CASES):
            flags = ["--cpu"] if args.rehearse else precision
            bleu, same = check(preset, scratch / data, flags, scratch / f"run{number}", args.updates, device)
            verdict = "ok" if bleu >= LEARNT_BLEU and same >= AGREEING_SHARE else "FAILED"
            rows.append([" ".join([preset, *flags]), bleu, same, verdict])
            print(*rows[-1], file=sys.stderr)
        print(tabulate(rows, [device, "toy BLEU", "same as the CPU", ""], "pipe", floatfmt=".2f"))

        write_corpus(scratch, 50_000)
        prepare([("zh", "ms")], [scratch / "train"], scratch / "large")
        stock, *ours = step_speeds(scratch / "large", scratch, max(4, args.updates // 2), [])
        for optimiser, speed in zip(("SOAP", "Adam"), ours, strict=True):
            print(f"Training with {optimiser}: {speed:.0f} tokens a second, {speed / stock:.2f} times stock fairseq")
    if any(row[-1] != "ok" for row in rows):
        sys.exit("Some checks failed.")


if __name__ == "__main__":
    main()
