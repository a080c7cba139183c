#!/usr/bin/env bash
# Bao and Zhao's comparison of SMT, RNNsearch and ConvS2S, on your own corpus. README.md lists the variables.
set -euo pipefail

if [[ $# -lt 3 || $1 == -* ]]; then
  echo "usage: $0 FOLDER --train CORPUS... [--valid CORPUS] [--test CORPUS] [other flags of xlnmt prepare]" >&2
  exit 2
fi
command -v xlnmt > /dev/null || { echo "xlnmt is not on the PATH; run: make install && . .venv/bin/activate" >&2; exit 1; }
export OUT=$1
shift

export SRC=${SRC:-mn} TGT=${TGT:-zh} EPOCHS=${EPOCHS:-} BEAM=${BEAM:-10} PRESET_SUFFIX=${PRESET_SUFFIX:-}
export TRAIN_FLAGS=${TRAIN_FLAGS:-} SMT_FLAGS=${SMT_FLAGS:-} OMP_NUM_THREADS=${THREADS:-1}
: "${JOBS:=1}" "${MERGES:=4000}" "${MORE_MERGES:=8000}" "${WORD_CAPS:=12000 6000}" "${BPE_CAPS:=3000 4000}"
: "${CELLS:=smt:word smt:stem-suffix smt:bpe rnn:word rnn:stem-suffix rnn:bpe cnn:word cnn:stem-suffix cnn:bpe
  rnn:bpe-more rnn:bpe-capped cnn-5-9:bpe smt-5gram:word transformer:sentencepiece}"
read -ra cells <<< "${CELLS//$'\n'/ }"

fail() { echo "$*" >&2; exit 1; }

caps() { echo "--max-source-vocabulary ${1% *} --max-target-vocabulary ${1#* }"; }

segmentation_flags() {
  case $1 in
    word | stem-suffix) echo "--segmentation $1 $(caps "$WORD_CAPS")" ;;
    bpe) echo "--segmentation bpe --merges $MERGES" ;;
    bpe-more) echo "--segmentation bpe --merges $MORE_MERGES" ;;
    bpe-capped) echo "--segmentation bpe --merges $MERGES $(caps "$BPE_CAPS")" ;;
    sentencepiece) echo "--segmentation sentencepiece" ;;
    *) fail "CELLS names the input '$1'; choose from word, stem-suffix, bpe, bpe-more, bpe-capped, sentencepiece" ;;
  esac
}

system_flags() {
  case $1 in
    smt) echo "--lm-order 3" ;;
    smt-5gram) echo "--lm-order 5" ;;
    rnn) echo "--preset rnnsearch$PRESET_SUFFIX" ;;
    cnn) echo "--preset convs2s$PRESET_SUFFIX" ;;
    cnn-5-9) echo "--preset convs2s$PRESET_SUFFIX --arch convs2s_5_9" ;;
    transformer) echo "--preset transformer" ;;
    *) fail "CELLS names the system '$1'; choose from smt, smt-5gram, rnn, cnn, cnn-5-9, transformer" ;;
  esac
}

# The table's rows for a cell. Where the vocabulary is capped, the RNN also translates without replacing unknown words.
rows() {
  echo "${1/:/.}"
  case $1 in rnn:word | rnn:bpe-capped) echo "${1/:/.}.no-replacement" ;; esac
}

# Models and outputs appear whole or not at all, so one that exists is finished.
# shellcheck disable=SC2046,SC2086  # the flags are meant to be split
translate_row() {
  local row=$1 system=$2 data=$OUT/data/$3 run=$OUT/runs/$2.$3
  if [[ $system == smt* ]]; then
    [[ -d $run ]] || xlnmt smt train "$data" --out "$run" $(system_flags "$system") $SMT_FLAGS || return
    xlnmt smt translate "$run" -i "$SOURCE" -o "$OUT/outputs/$row"
  else
    [[ -d $run/model ]] ||
      xlnmt train "$data" --out "$run" $(system_flags "$system") ${EPOCHS:+--max-epoch $EPOCHS} $TRAIN_FLAGS || return
    xlnmt translate "$run/model" -i "$SOURCE" -o "$OUT/outputs/$row" --beam "$BEAM" --threads "$OMP_NUM_THREADS" \
      $([[ $row != *.no-replacement ]] || echo --no-replace-unk)
  fi
}

run_cell() {
  local row log=$OUT/logs/${1/:/.}.log TIMEFORMAT='%R s, %U s of CPU'
  for row in $(rows "$1"); do
    [[ -f $OUT/outputs/$row ]] && continue
    echo "$row: started" >&2
    if ! { time translate_row "$row" "${1%:*}" "${1#*:}"; } >> "$log" 2>&1; then
      echo "$row: failed with: $(tail -n 2 "$log" | head -n 1) (see $log)" >&2
      return 1
    fi
    echo "$row: finished in $(tail -n 1 "$log")" >&2
  done
}
export -f fail system_flags rows translate_row run_cell

for cell in "${cells[@]}"; do
  system_flags "${cell%:*}" > /dev/null
  segmentation_flags "${cell#*:}" > /dev/null
done

# Rows made under different settings must not meet in one table.
settings=$(printf 'prepare %s\n' "$*"
  for name in SRC TGT EPOCHS BEAM PRESET_SUFFIX TRAIN_FLAGS SMT_FLAGS MERGES MORE_MERGES WORD_CAPS BPE_CAPS; do
    echo "$name=${!name}"
  done)
if [[ -f $OUT/settings && -n $(ls "$OUT/data") ]] && ! diff "$OUT/settings" - <<< "$settings" >&2; then
  fail "$OUT was started with other settings (<); repeat those, or choose a new folder"
fi
mkdir -p "$OUT"/{data,runs,outputs,logs}
echo "$settings" > "$OUT/settings"

first=$OUT/data/${cells[0]#*:}
for cell in "${cells[@]}"; do
  data=$OUT/data/${cell#*:}
  # shellcheck disable=SC2046
  [[ -d $data ]] || xlnmt prepare --src "$SRC" --tgt "$TGT" "$@" $(segmentation_flags "${cell#*:}") --out "$data" >&2
  cmp -s <(cat "$first"/text/test.*) <(cat "$data"/text/test.*) ||
    fail "$first and $data have different test sets; give --valid and --test, and choose a new folder"
done

references=()
for file in "$first"/text/test.*; do
  # test.SOURCE-TARGET.LANGUAGE[.N], in the spelling that prepare gave the languages
  IFS=.- read -r _ source target language _ <<< "${file##*/}"
  if [[ $language == "$source" ]]; then export SOURCE=$file; else references+=("$file"); fi
done

printf '%s\n' "${cells[@]}" | xargs -P "$JOBS" -n 1 bash -c 'run_cell "$0"' ||
  fail "some cells failed; the same command retries those and keeps the rest"

outputs=()
for cell in "${cells[@]}"; do
  for row in $(rows "$cell"); do outputs+=("$row=$OUT/outputs/$row"); done
done
xlnmt compare "${outputs[@]}" --ref "${references[@]}" --source "$SOURCE" --lang "$target" --metrics cwmt \
  --format markdown | tee "$OUT/table.md"
