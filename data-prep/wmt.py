"""Fetch the WMT data of the switch-GLAT paper: held-out sets through sacreBLEU, training sets through mtdata.

Writes the prefixes OUT/{train,valid,test}.en-L for `xlnmt prepare --pairs`, which reads each in both directions.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from sacrebleu import DATASETS

from fairseq_xlnmt.files import read_lines, write_lines

# The language beside English: mtdata's code for it, sacreBLEU's validation and test sets, and the training corpora.
SETS = {
    "de": ("deu", "wmt13", "wmt14/full"),
    "fr": ("fra", "wmt13", "wmt14/full"),
    "ro": ("ron", "wmt16/dev", "wmt16"),
    "ru": ("rus", "wmt15", "wmt16"),
    "zh": ("zho", "wmt17/dev", "wmt17"),
}
TRAINING = {
    "de": [
        "Statmt-europarl_wmt13-7-deu-eng",
        "Statmt-commoncrawl_wmt13-1-deu-eng",
        "Statmt-news_commentary_wmt18-13-deu-eng",
    ],
    "fr": [
        "Statmt-europarl_wmt13-7-fra-eng",
        "Statmt-commoncrawl_wmt13-1-fra-eng",
        "Statmt-news_commentary-14-eng-fra",
        "OPUS-multiun-v1-eng-fra",
        "OPUS-giga_fren-v2-eng-fra",
    ],
    "ro": ["Statmt-europarl-7-ron-eng", "OPUS-setimes-v2-eng-ron"],
    "ru": [
        "Statmt-commoncrawl_wmt13-1-rus-eng",
        "Statmt-news_commentary_wmt18-13-rus-eng",
        "Statmt-wiki_titles-1-rus-eng",
    ],
    "zh": ["Statmt-news_commentary_wmt18-13-zho-eng", "OPUS-unpc-v1.0-eng-zho"],
}


def fetch_held_out(language: str, out: Path) -> None:
    pair = f"en-{language}"
    for split, name in zip(("valid", "test"), SETS[language][1:], strict=True):
        files = DATASETS[name].get_source_file(pair), DATASETS[name].get_reference_files(pair)[0]
        for side, file in zip(("en", language), files, strict=True):
            write_lines(out / f"{split}.{pair}.{side}", read_lines(Path(file)))


def fetch_training(language: str, out: Path) -> None:
    code, folder = SETS[language][0], out / "mtdata" / language
    command = ["mtdata", "get", "--langs", f"eng-{code}", "--merge", "--out", str(folder), "--train"]
    if subprocess.run([*command, *TRAINING[language]]).returncode:
        sys.exit(f"mtdata could not get the en-{language} corpora; see its message above, and run this again")
    for side, ending in (("en", "eng"), (language, code)):
        (folder / f"train.{ending}").replace(out / f"train.en-{language}.{side}")
    shutil.rmtree(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--languages", nargs="+", choices=SETS, default=["de", "fr"], help="beside English")
    parser.add_argument("--held-out-only", action="store_true", help="skip the training sets, which take many GB")
    args = parser.parse_args()
    if not args.held_out_only and not shutil.which("mtdata"):
        sys.exit("the training sets need the mtdata command (pipx install mtdata); or give --held-out-only")
    for language in args.languages:
        fetch_held_out(language, args.out)
        if not args.held_out_only and not (args.out / f"train.en-{language}.{language}").exists():
            fetch_training(language, args.out)
    print("--pairs", ",".join(f"en-{language},{language}-en" for language in args.languages), end="")
    for split in ("valid", "test") if args.held_out_only else ("train", "valid", "test"):
        print(f" --{split}", *(args.out / f"{split}.en-{language}" for language in args.languages), end="")
    print()


if __name__ == "__main__":
    main()
