#!/usr/bin/env bash
# The stock recipe that we compare with: SentencePiece, fairseq-preprocess and a plain Transformer, without the plugin.
# usage: stock_recipe.sh CORPUS SRC TGT OUT [fairseq-train flag...]      CORPUS holds {train,valid,test}.{SRC,TGT}
set -euo pipefail
corpus=$1 src=$2 tgt=$3 out=$4
mkdir -p "$out"

if [ ! -d "$out/data" ]; then
  python - "$corpus" "$src" "$tgt" "$out" <<'PYTHON'
import sys
import sentencepiece

corpus, src, tgt, out = sys.argv[1:]
sentencepiece.SentencePieceTrainer.train(
    input=[f"{corpus}/train.{src}", f"{corpus}/train.{tgt}"], model_prefix=f"{out}/spm",
    model_type="bpe", vocab_size=8000, character_coverage=1.0, minloglevel=2)
model = sentencepiece.SentencePieceProcessor(f"{out}/spm.model")
for name in (f"{split}.{language}" for split in ("train", "valid", "test") for language in (src, tgt)):
    with open(f"{corpus}/{name}") as lines, open(f"{out}/{name}", "w") as pieces:
        pieces.writelines(" ".join(model.encode(line.strip(), out_type=str)) + "\n" for line in lines)
PYTHON
  fairseq-preprocess -s "$src" -t "$tgt" --trainpref "$out/train" --validpref "$out/valid" --testpref "$out/test" \
    --joined-dictionary --destdir "$out/data"
fi

fairseq-train "$out/data" -a transformer --encoder-layers 3 --decoder-layers 3 --encoder-embed-dim 256 \
  --decoder-embed-dim 256 --encoder-ffn-embed-dim 1024 --decoder-ffn-embed-dim 1024 \
  --encoder-attention-heads 4 --decoder-attention-heads 4 --encoder-normalize-before --decoder-normalize-before \
  --share-all-embeddings --dropout 0.2 --optimizer adam --adam-betas '(0.9,0.98)' --lr 2e-3 \
  --lr-scheduler inverse_sqrt --warmup-updates 400 --criterion label_smoothed_cross_entropy \
  --label-smoothing 0.1 --max-tokens 2048 --max-epoch 12 --num-workers 0 --cpu \
  --save-dir "$out" --no-epoch-checkpoints --log-format json "${@:5}"
