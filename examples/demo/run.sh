#!/usr/bin/env bash
# What `make demo` runs: a small XLNet-Transformer, Chinese to Malay, through both stages. Running it again resumes.
# usage: run.sh OUT
set -euo pipefail
out=${1:?usage: run.sh OUT}
here=$(dirname "$0")
encoder=${ENCODER:-google-bert/bert-base-multilingual-cased}
layers=3

[ -f "$out/corpus/test.ms" ] || python "$here/../../data-prep/demo_corpus.py" "$out/corpus"
xlnmt prepare --src zh --tgt ms --train "$out/corpus/train" --valid "$out/corpus/valid" --test "$out/corpus/test" \
  --encoder "$encoder" --out "$out/data"

xlnmt train "$out/data" --preset xlnet-transformer --out "$out/run" \
  --pretrained-layers $layers --encoder-layers 1 --decoder-layers 2 --dropout 0.1 \
  --max-tokens 768 --max-update 1000 --frozen-updates 960 --warmup-updates 150 --validate-interval 2 --save-interval 2

xlnmt translate "$out/run/model" -i "$out/corpus/test.zh" -o "$out/test.ms"
python "$here/summary.py" "$out"

cat <<TEXT

The encoder is the lower $layers layers of $encoder, not the paper's Chinese XLNet.
A few minutes on $(wc -l < "$out/corpus/train.ms" | tr -d ' ') short interface strings show that the toolkit works, and no more: the model
gets rare words wrong and cannot translate news or conversation. docs/results.md has the figures of a full run.
Try it: echo 显示证书 | $(command -v xlnmt) translate $out/run/model
TEXT
