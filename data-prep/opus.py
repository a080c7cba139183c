"""Fetch OPUS's Chinese-Malay corpora through opustools, as prefixes OUT/<corpus>.{zh,ms} for `xlnmt prepare`."""

import argparse
import sys
import zipfile
from pathlib import Path

from fairseq_xlnmt.files import replacing_file

# Each corpus's release, and its own codes for Simplified Chinese and Malay.
CORPORA = {
    "TED2020": ("v1", "zh_cn", "ms"),
    "NeuLab-TedTalks": ("v1", "zh_cn", "ms"),
    "QED": ("v2.0a", "zh", "ms"),
    "Tanzil": ("v1", "zh", "ms"),
    "wikimedia": ("v20210402", "zh", "ms"),
    "Tatoeba": ("v2022-03-03", "cmn", "zsm"),
    "GNOME": ("v1", "zh_CN", "ms"),
    "KDE4": ("v2", "zh_CN", "ms"),
    "OpenSubtitles": ("v2018", "zh_cn", "ms"),
    "MultiCCAligned": ("v1.1", "zh_CN", "ms"),
    "CCMatrix": ("v1", "zh", "ms"),
}
LARGE_AND_NOISY = ("OpenSubtitles", "MultiCCAligned", "CCMatrix")


def fetch(name: str, out: Path, downloads: Path) -> None:
    release, chinese, malay = CORPORA[name]
    archive = downloads / f"{name}_{release}_moses_{'-'.join(sorted([chinese, malay]))}.txt.zip"
    if not archive.exists():
        try:
            from opustools import OpusGet
        except ImportError:
            sys.exit("this script needs opustools: pip install opustools")
        options = {"preprocess": "moses", "download_dir": str(downloads), "suppress_prompts": True}
        OpusGet(source=chinese, target=malay, directory=name, release=release, **options).get_files()
    # opustools could unpack it too, but it would end a line at a stray CR and so misalign the corpus.
    try:
        with zipfile.ZipFile(archive) as packed:
            members = {Path(member).suffix[1:]: member for member in packed.namelist()}
            for code, language in ((chinese, "zh"), (malay, "ms")):
                with replacing_file(out / f"{name}.{language}") as draft:
                    draft.write_bytes(packed.read(members[code]))
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        sys.exit(f"could not get {name} ({error}); check the network, delete any {archive} and run this again")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    default = [name for name in CORPORA if name not in LARGE_AND_NOISY]
    parser.add_argument("--corpora", nargs="+", choices=CORPORA, default=default, help="default: all but the last 3")
    parser.add_argument("--downloads", type=Path, help="where archives are kept or looked for (default: OUT/downloads)")
    args = parser.parse_args()
    for name in args.corpora:
        fetch(name, args.out, args.downloads or args.out / "downloads")
    print("--train", *(args.out / name for name in args.corpora))


if __name__ == "__main__":
    main()
