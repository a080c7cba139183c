"""How the time and memory of `xlnmt translate` grow with its input, and what it and `prepare` do beyond each limit.

The model is the tests' tiny one, so that the figures show the cost of everything around the network.
"""

import gzip
import json
import random
import tempfile
from pathlib import Path

from benchmarks.prepare import BIN, measure

MODEL = Path(__file__).resolve().parent.parent / "tests/fixtures/model-v1"
CAPS = "ulimit -v 2000000 -t 60"  # kB of address space, CPU seconds
COMMANDS = 'translate=("$0" translate "$1" --threads 1 -o out) prepare=("$0" prepare --src zh --tgt ms --out data)'
XLIFF = '<xliff version="1.2"><file source-language="zh"><body>\n{}</body></file></xliff>'
TMX = '<tmx version="1.4"><body>{}</body></tmx>'
UNIT = '<trans-unit id="{}"><source>{}<x id="1"/></source></trans-unit>\n'


def sentences(count: int) -> list[str]:
    generator = random.Random(1)
    return ["".join(generator.sample("零一二三四五六七八九", generator.randint(4, 6))) for _ in range(count)]


GROWING = {
    "lines.txt": lambda lines: "\n".join(lines),
    "one-line.txt": lambda lines: "。".join(lines),
    "entries.po": lambda lines: "".join(f'msgid "{line} %s"\nmsgstr ""\n\n' for line in lines),
    "units.xlf": lambda lines: XLIFF.format("".join(map(UNIT.format, range(len(lines)), lines))),
}
BEYOND_LIMITS = {
    "long-line.txt": lambda: ("一" * 1_000_001).encode(),
    "swollen.txt.gz": lambda: gzip.compress(b"\n" * 10_000_000) * 100,
    "deep.xlf": lambda: XLIFF.format("<group>" * 1_000_000).encode(),
    "entities.xlf": lambda: ('<!DOCTYPE xliff [<!ENTITY a "aaaa">]>' + XLIFF.format("&a;")).encode(),
}
BEYOND_CORPUS_LIMITS = {
    "long-cell.tsv": lambda: ("一" * 5_000_001 + "\tsatu\n").encode(),
    "swollen.tsv.gz": BEYOND_LIMITS["swollen.txt.gz"],
    "wide.tsv": lambda: ("一\tsatu\t" * 100_000 + "\n").encode() * 2,
    "deep.tmx": lambda: TMX.format("<tu>" * 1_000_000).encode(),
    "long-text.tmx": lambda: TMX.format(f'<tu><tuv xml:lang="ms"><seg>{"a" * 10_000_001}</seg></tuv></tu>').encode(),
    "entities.tmx": lambda: ('<!DOCTYPE tmx [<!ENTITY a "aaaa">]>' + TMX.format("&a;")).encode(),
    "deep.jsonl": lambda: b'{"translation": ' + b"[" * 1_000_000,
    "references.jsonl": lambda: json.dumps({"translation": {"zh": "一", "ms": ["satu"] * 10_000}}).encode(),
}


def report(folder: Path, label: str, script: str) -> None:
    command = ["bash", "-c", f"{CAPS}; {COMMANDS}; {script}", BIN / "xlnmt", MODEL]
    seconds, cpu, peak = measure([command], folder)
    outcome = (folder / "log").read_text(encoding="utf-8").strip() or "translated"
    print(f"| {label} | {seconds:.1f} | {cpu:.1f} | {peak:.0f} | {outcome} |", flush=True)


def main() -> None:
    print("| input | seconds | CPU seconds | peak MB | outcome |\n|---|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, make in GROWING.items():
            for count in (2000, 20_000):
                (folder / name).write_text(make(sentences(count)), encoding="utf-8")
                report(folder, f"{name}, {count:,} sentences", f'"${{translate[@]}}" -i {name}')
        for name, content in BEYOND_LIMITS.items():
            (folder / name).write_bytes(content())
            report(folder, name, f'! "${{translate[@]}}" -i {name}')
        # Made outside this process, since a child's peak memory starts from its parent's.
        report(folder, "large.po", 'head -c 100000001 /dev/zero > large.po; ! "${translate[@]}" -i large.po')
        report(folder, "a pipe with no line end", '! "${translate[@]}" < <(tr "\\0" a < /dev/zero)')
        for name, content in BEYOND_CORPUS_LIMITS.items():
            (folder / name).write_bytes(content())
            report(folder, f"prepare: {name}", f'! "${{prepare[@]}}" --train {name}')
        large = """yes $'msgid "a"\\nmsgstr "b"\\n' | head -c 50000001 > large.po"""
        report(folder, "prepare: large.po", f'{large}; ! "${{prepare[@]}}" --train large.po')


if __name__ == "__main__":
    main()
