"""The server under 32 clients on loopback, beside ``xlnmt translate``: ``python -m benchmarks.server [MODEL TEXT]``

Neither figure includes start-up. The clients run on the same machine, and take some of its time.
"""

import argparse
import http.client
import json
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tabulate import tabulate

from fairseq_xlnmt.corpus.lines import read_text_lines
from fairseq_xlnmt.files import read_lines, write_lines
from fairseq_xlnmt.runtime.model_folder import ModelFolder

XLNMT = Path(sys.executable).parent / "xlnmt"
TOY_MODEL = Path(__file__).parent.parent / "tests/fixtures/model-v1"
CLIENTS = 32


def made_up_lines(folder: ModelFolder, language: str, count: int) -> list[str]:
    """Strings of the model's source pieces, drawn by their frequencies in training."""
    pieces, counts = zip(
        *(line.split(" ")[:2] for line in read_lines(folder.path / f"dict.{language}.txt")), strict=True
    )
    shares = np.array(counts, dtype=float) / sum(map(int, counts))
    generator, codec = np.random.default_rng(1), folder.pipeline.codec(language)
    return [codec.decode_pieces(generator.choice(pieces, generator.integers(4, 12), p=shares)) for _ in range(count)]


def run_command(model: str, direction: tuple[str, str], lines: list[str]) -> tuple[float, list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "source"), Path(folder, "output")
        write_lines(source, lines)
        start = time.perf_counter()
        command = [XLNMT, "translate", model, "--src", direction[0], "--tgt", direction[1], "-i", source, "-o", output]
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - start, read_lines(output)


def run_clients(
    address: str, direction: tuple[str, str], requests: list[list[str]]
) -> tuple[float, list[float], list[str]]:
    """The seconds in all, those of each request, and the translations. Each client keeps its connection open."""
    latencies, answers = [], {}
    waiting = iter(enumerate(requests))

    def client(_: int) -> None:
        connection = http.client.HTTPConnection(address)
        for index, lines in waiting:
            sent = time.perf_counter()
            body = json.dumps({"q": lines, "source": direction[0], "target": direction[1]}).encode()
            connection.request("POST", "/translate", body, {"Content-Type": "application/json"})
            answers[index] = json.load(connection.getresponse())["translatedText"]
            latencies.append(time.perf_counter() - sent)

    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(client, range(CLIENTS)))
    return time.perf_counter() - start, latencies, [line for index in range(len(requests)) for line in answers[index]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=str(TOY_MODEL), help="default: the toy model of the tests")
    parser.add_argument("text", nargs="?", type=Path, help="source lines (default: made up from the vocabulary)")
    parser.add_argument("--lines", type=int, default=2000)
    args = parser.parse_args()
    folder = ModelFolder.open(args.model)
    direction = folder.pipeline.directions[0]
    text = read_text_lines(args.text) if args.text else made_up_lines(folder, direction[0], args.lines)
    lines = list(dict.fromkeys(text))[: args.lines]  # the command would translate a repeated line only once

    start_up = min(run_command(args.model, direction, lines[:1])[0] for _ in range(3))
    seconds, expected = run_command(args.model, direction, lines)
    command_rate = len(lines) / (seconds - start_up)
    rows = [["xlnmt translate", command_rate, 1.0, None, None, None]]
    command = [XLNMT, "serve", args.model, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            address = re.search(r"127\.0\.0\.1:\d+", server.stdout.readline())[0]
            run_clients(address, direction, [lines[:1]])
            for size in (1, 8):
                requests = [lines[start : start + size] for start in range(0, len(lines), size)]
                seconds, latencies, found = run_clients(address, direction, requests)
                rate, same = len(lines) / seconds, 100 * np.mean(np.array(found) == np.array(expected))
                label = f"xlnmt serve, {size} line{'s' * (size > 1)} a request"
                rows.append([label, rate, rate / command_rate, *1000 * np.quantile(latencies, [0.5, 0.99]), same])
        finally:
            server.terminate()
    headings = [f"{len(lines):,} lines", "Lines/s", "Share", "Median (ms)", "99th percentile (ms)", "Same output (%)"]
    print(tabulate(rows, headings, "pipe", floatfmt=("", ".0f", ".2f", ".0f", ".0f", ".1f"), missingval="-"))


if __name__ == "__main__":
    main()
