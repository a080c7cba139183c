#!/usr/bin/env bash
# Chinese to Malay, from a corpus to scores. Running it again resumes.
#
# usage: run.sh OUT --train CORPUS... [--valid CORPUS] [--test CORPUS] [other flags of `xlnmt prepare`]
#   ENCODER      a Hugging Face name or folder; `none` trains a plain Transformer
#   PRESET       default: xlnet-transformer, or transformer without an encoder
#   TRAIN_FLAGS  more flags for fairseq-train
set -euo pipefail
if [ $# -lt 3 ]; then sed -n '4,7s/^# //p' "$0" >&2; exit 2; fi
out=$1; shift
data=$out/data run=$out/run
encoder=${ENCODER:-hfl/chinese-xlnet-base}

if [ "$encoder" = none ]; then preset=${PRESET:-transformer}; else
  preset=${PRESET:-xlnet-transformer}
  set -- "$@" --encoder "$encoder"
fi
# The same corpus gives the same folder; a changed one is noticed when training resumes.
xlnmt prepare --src zh --tgt ms "$@" --out "$data"

# A preset is a list of fairseq flags, sized for this corpus. Put them in "$@".
# shellcheck disable=SC2086
command=$(xlnmt train "$data" --preset "$preset" --out "$run" --dry-run ${TRAIN_FLAGS:-})
mkdir -p "$run" && echo "$command" > "$run/command.txt"
eval "set -- ${command#fairseq-train}"

set -x
fairseq-train "$@" --log-interval 100 | tee -a "$run/train.log"
fairseq-generate "$data" --user-dir fairseq_xlnmt --path "$run/checkpoint_best.pt" --beam 5 > "$run/generate.log"
grep '^D-' "$run/generate.log" | sort -t- -k2,2n | cut -f3- > "$run/test.ms"
xlnmt export "$run" --out "$run/model"
xlnmt score "$run/test.ms" --ref "$data/text/test.zh-ms.ms" --lang ms
