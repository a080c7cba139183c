#!/usr/bin/env bash
# The comparisons of Zhan et al., on your own corpus. README.md lists the tables and the variables.
set -euo pipefail

if [[ $# -lt 3 || $1 == -* ]]; then
  echo "usage: $0 FOLDER --train CORPUS... --valid CORPUS --test CORPUS [other flags of xlnmt prepare]" >&2
  exit 2
fi
out=$1
shift
corpus=("$@")
: "${ENCODER:=hfl/chinese-xlnet-base}" "${LAYERS:=4}" "${SIZES:=5000 10000}" "${TRAIN_FLAGS:=}" "${PRETRAIN_FLAGS:=}"
all_tables="systems ablations unfreezing sizes pretraining"
: "${TABLES:=$all_tables}" "${TRANSFORMER_FLAGS:=}" "${SUBSET:=}"

fail() { echo "$*" >&2; exit 1; }

# A row is SYSTEM, or SYSTEM@DATA. Each table's first row is what the others are tested against.
rows() {
  case $1 in
    systems) echo transformer rnnsearch convs2s untrained bert-fused full ;;
    ablations) echo full no-aggregation no-parallel-attention neither ;;
    unfreezing) echo {low-then-low,direct-low,direct-high,low-then-high,high-then-low}"${SUBSET:+@encoder-$SUBSET}" ;;
    sizes) for size in $SIZES; do echo "transformer@plain-$size full@encoder-$size"; done; echo transformer full ;;
    pretraining) echo {untrained,thawed}"@own-xlnet${SUBSET:+-$SUBSET}" ;;
    *) fail "TABLES names '$1'; choose from systems, ablations, unfreezing, sizes, pretraining" ;;
  esac
}

flags() {
  # The preset's own stages follow the corpus's size, which the rows must not.
  local stages="--max-update {epochs:16} --frozen-updates {share:0.86}"
  local full="--preset xlnet-transformer --pretrained-layers $LAYERS $stages $TRANSFORMER_FLAGS"
  local thawed="$full --frozen-updates 0 --encoder-lr-multiplier 0.1"
  # The encoder gets the paper's rates, 5e-5 and 3e-4. Our own layers, narrow and under SOAP, take 40 times those.
  local low=2e-3 high=1.2e-2 staged="$full --encoder-lr-multiplier 0.025 --frozen-updates {share:0.5}"
  case $1 in
    transformer) echo "--preset $1 --encoder-embed-dim 256 $TRANSFORMER_FLAGS" ;;  # as wide as the full model
    rnnsearch | convs2s) echo "--preset $1" ;;
    untrained) echo "$thawed --untrained-encoder" ;;
    thawed) echo "$thawed" ;;
    bert-fused) echo "--preset bert-fused --pretrained-layers $LAYERS $TRANSFORMER_FLAGS" ;;
    full) echo "$full" ;;
    no-aggregation) echo "$full --aggregation top" ;;
    no-parallel-attention) echo "$full --cross-attention single" ;;
    neither) echo "$full --aggregation top --cross-attention single" ;;
    direct-low) echo "$staged --frozen-updates 0 --lr $low" ;;
    direct-high) echo "$staged --frozen-updates 0 --lr $high" ;;
    low-then-low) echo "$staged --lr $low --thawed-lr $low" ;;
    low-then-high) echo "$staged --lr $low --thawed-lr $high" ;;
    high-then-low) echo "$staged --lr $high --thawed-lr $low" ;;
  esac
}

# Folders and outputs appear whole or not at all, so one that exists is finished.
# shellcheck disable=SC2086  # the flags are meant to be split
prepare() {
  local options=()
  [[ ! -d $out/data/$1 ]] || return 0
  case $1 in
    encoder*) options=(--encoder "$ENCODER") ;;
    own-xlnet*)
      xlnmt pretrain "${MONOLINGUAL:-$out/data/plain/text/train.zh-ms.zh}" --out "$out/xlnet" --layers "$LAYERS" $PRETRAIN_FLAGS
      options=(--encoder "$out/xlnet")
      ;;
  esac
  [[ $1 != *-[0-9]* ]] || options+=(--max-pairs "${1##*-}")
  xlnmt prepare --src zh --tgt ms "${corpus[@]}" ${options[@]+"${options[@]}"} --out "$out/data/$1"
  cmp -s "$out/data/$1/text/test.zh-ms.ms" "$test_set.ms" ||
    { rm -r "$out/data/$1"; fail "the data folders would have different test sets; give --valid and --test"; }
}

# shellcheck disable=SC2046,SC2086
translate() {
  local row=$1 system=${1%@*} data=encoder
  [[ ! -f $out/outputs/$row ]] || return 0
  [[ $(flags "$system") == *--pretrained-layers* ]] || data=plain
  [[ $row != *@* ]] || data=${row#*@}
  prepare "$data"
  [[ -d $out/runs/$row/model ]] || xlnmt train "$out/data/$data" --out "$out/runs/$row" $(flags "$system") $TRAIN_FLAGS
  xlnmt translate "$out/runs/$row/model" -i "$test_set.zh" -o "$out/outputs/$row"
}

for table in $TABLES; do rows "$table" > /dev/null; done

# Rows made under different settings must not meet in one table.
settings=$(printf 'prepare %s\n' "$*"
  for name in ENCODER LAYERS TRAIN_FLAGS TRANSFORMER_FLAGS PRETRAIN_FLAGS MONOLINGUAL; do echo "$name=${!name:-}"; done
  for table in $all_tables; do for row in $(rows "$table"); do flags "${row%@*}"; done; done | LC_ALL=C sort -u | cksum)
if [[ -f $out/settings && -n $(ls "$out/outputs") ]] && ! diff "$out/settings" - <<< "$settings" >&2; then
  fail "$out was started with other settings (<); repeat those, or choose a new folder"
fi
mkdir -p "$out"/{data,runs,outputs,tables}
echo "$settings" > "$out/settings"
test_set=$out/data/plain/text/test.zh-ms
prepare plain >&2

for table in $TABLES; do
  outputs=()
  for row in $(rows "$table"); do
    translate "$row" >&2
    outputs+=("$row=$out/outputs/$row")
  done
  printf '\n## %s\n\n' "$table"
  xlnmt compare "${outputs[@]}" --ref "$test_set.ms" --source "$test_set.zh" --lang ms --format markdown \
    --html "$out/tables/$table.html" | tee "$out/tables/$table.md"
done
