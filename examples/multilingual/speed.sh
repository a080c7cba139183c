#!/usr/bin/env bash
# Sentences a second through fairseq-generate, for the models that run.sh trained. Run it on an idle machine.
set -euo pipefail

[[ $# -ge 1 ]] || { echo "usage: $0 OUT_FOLDER [fairseq-generate flag...]" >&2; exit 2; }
out=$1
shift
flags=("$@")
: "${PAIR:=en-de}" "${SYSTEM:=switch-glat}"
teacher=$out/transformer/checkpoint_best.pt student=$out/$SYSTEM/checkpoint_best.pt

rate() { # BATCH_SIZE FLAG...
    fairseq-generate "$out/data" --user-dir fairseq_xlnmt -s "${PAIR%-*}" -t "${PAIR#*-}" --quiet --num-workers 0 \
        --required-batch-size-multiple 1 --batch-size "$@" ${flags[@]+"${flags[@]}"} 2>&1 |
        grep -oE '[0-9.]+ sentences/s' | cut -d' ' -f1 ||
        { echo "fairseq-generate failed with --batch-size $*" >&2 && exit 1; }
}

row() { # NAME FLAG...; the first row is the one that the others are compared with
    local single batched
    single=$(rate 1 "${@:2}")
    batched=$(rate 64 "${@:2}")
    : "${base_single:=$single}" "${base_batched:=$batched}"
    awk -v name="$1" -v a="$single" -v b="$batched" -v x="$base_single" -v y="$base_batched" \
        'BEGIN { printf "| %s | %.0f | %.1fx | %.0f | %.1fx |\n", name, a, a / x, b, b / y }'
}

base_single= base_batched=
echo "| $PAIR, sentences a second | one at a time | ratio | batches of 64 | ratio |"
echo "|---|--:|--:|--:|--:|"
row "transformer, beam 5" --path "$teacher" --beam 5
row "$SYSTEM" --path "$student"
row "$SYSTEM, 7 lengths, reranked" --path "$student:$teacher" --beam 7
