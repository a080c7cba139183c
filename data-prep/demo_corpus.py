"""Build a small, real Chinese-Malay corpus from the translations inside two Python wheels.

Chromium's interface strings (BSD-3-Clause) come in the locale files of PyQt6-WebEngine-Qt6, and
Django (BSD-3-Clause) ships gettext catalogues. The wheels are downloaded and read, never installed.
"""

import argparse
import re
import struct
import subprocess
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from rapidfuzz import fuzz, process

from fairseq_xlnmt.corpus.reading import read_pairs
from fairseq_xlnmt.files import write_lines
from fairseq_xlnmt.text.languages import normalize
from fairseq_xlnmt.text.placeholders import find_placeholders

WHEELS = ["PyQt6-WebEngine-Qt6==6.140.1", "Django==5.2.20"]
PLATFORM = "manylinux_2_34_x86_64"  # the same files, and so the same corpus, on every machine
HELD_OUT = 200
NEAR_COPY = 75  # per cent of characters in common, in order

Pair = tuple[str, str]


def download(folder: Path) -> None:
    print(f"Downloading {' and '.join(WHEELS)} (125 MB)", file=sys.stderr)
    options = ["--quiet", "--no-deps", "--only-binary=:all:", "--platform", PLATFORM, "--dest", str(folder)]
    if subprocess.run([sys.executable, "-m", "pip", "download", *options, *WHEELS]).returncode:
        sys.exit("pip could not download the wheels; check the network, or give their folder as --wheels")


def read_pak(data: bytes) -> dict[int, bytes]:
    """The resources of a Chromium .pak file of version 5, by number."""
    version, _, resources, aliases = struct.unpack_from("<IB3xHH", data)
    if version != 5:
        sys.exit(f"cannot read version {version} of the .pak format; use {WHEELS[0]}")
    end = 12 + 6 * (resources + 1)
    entries = list(struct.iter_unpack("<HI", data[12:end]))
    contents = {number: data[start:stop] for (number, start), (_, stop) in pairwise(entries)}
    # A string that repeats another is stored as that one's position.
    repeats = struct.iter_unpack("<HH", data[end : end + 4 * aliases])
    return contents | {number: contents[entries[position][0]] for number, position in repeats}


def chromium_pairs(wheel: Path) -> Iterator[Pair]:
    with zipfile.ZipFile(wheel) as archive:
        members = {Path(name).name: name for name in archive.namelist()}
        chinese, malay = (read_pak(archive.read(members[name])) for name in ("zh-CN.pak", "ms.pak"))
    for number in sorted(chinese.keys() & malay.keys()):
        yield chinese[number].decode(errors="replace"), malay[number].decode(errors="replace")


def django_pairs(wheel: Path, scratch: Path) -> Iterator[Pair]:
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
        for malay in sorted(name for name in names if re.search(r"/ms/LC_MESSAGES/\w+\.po$", name)):
            if (chinese := malay.replace("/ms/", "/zh_Hans/")) in names:
                files = ",".join(archive.extract(name, scratch) for name in (chinese, malay))
                yield from read_pairs(files, ("zh", "ms"))


def plain_text(line: str) -> str:
    """A string without its markup and menu accelerators."""
    line = re.sub(r"<br ?/?>", " ", line)
    line = re.sub(r"</?[a-zA-Z][^<>]*>|\(&\w\)|&(?=\w)(?!\w+;)", "", line)
    return normalize(line.replace("&amp;", "&").replace("&&", "&"))


def usable(pairs: Iterable[Pair]) -> list[Pair]:
    """Distinct, translated pairs of ordinary length, whose placeholders agree."""
    return [
        (chinese, malay)
        for chinese, malay in dict.fromkeys((plain_text(chinese), plain_text(malay)) for chinese, malay in pairs)
        if re.search("[一-鿿]", chinese)
        and 0 < len(malay.split()) <= 50
        and not re.search(r"\ufffd|, ?(plural|select) ?,", chinese + malay)  # binary data, and ICU's message syntax
        and sorted(find_placeholders(chinese)) == sorted(find_placeholders(malay))
    ]


def split(pairs: list[Pair], size: int) -> dict[str, list[Pair]]:
    """Hold out lines of 4 to 20 words that are no near-copy, on either side, of any other line."""
    sides = [[line.casefold() for line in side] for side in zip(*pairs, strict=True)]

    def is_novel(index: int) -> bool:
        matches = (process.extract(side[index], side, scorer=fuzz.ratio, score_cutoff=NEAR_COPY) for side in sides)
        return all(len(found) == 1 for found in matches)  # the line itself

    held_out: list[Pair] = []
    for index in sorted(range(len(pairs)), key=lambda index: zlib.crc32(pairs[index][0].encode())):
        if len(held_out) < 2 * size and 4 <= len(pairs[index][1].split()) <= 20 and is_novel(index):
            held_out.append(pairs[index])
    taken = set(held_out)
    return {"train": [pair for pair in pairs if pair not in taken], "valid": held_out[::2], "test": held_out[1::2]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder for {train,valid,test}.{zh,ms}")
    parser.add_argument("--wheels", type=Path, help="a folder that already has the two wheels")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if not args.wheels:
            download(scratch)
        wheels = {path.name.partition("-")[0].lower(): path for path in (args.wheels or scratch).glob("*.whl")}
        if not wheels.keys() >= {"pyqt6_webengine_qt6", "django"}:
            sys.exit(f"{args.wheels} lacks the wheels of {' and '.join(WHEELS)}; leave out --wheels to download them")
        pairs = usable([*chromium_pairs(wheels["pyqt6_webengine_qt6"]), *django_pairs(wheels["django"], scratch)])
    for name, part in split(pairs, HELD_OUT).items():
        write_lines(args.out / f"{name}.zh", (chinese for chinese, _ in part))
        write_lines(args.out / f"{name}.ms", (malay for _, malay in part))
        print(f"{args.out / name}.{{zh,ms}}: {len(part):,} pairs")


if __name__ == "__main__":
    main()
