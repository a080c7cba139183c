#!/usr/bin/env bash
# From a folder of parallel text to a table of the multilingual Transformer, GLAT and switch-GLAT. See README.md.
set -euo pipefail

[[ $# -ge 2 ]] || { echo "usage: $0 CORPUS_FOLDER OUT_FOLDER [fairseq-train flag...]" >&2; exit 2; }
corpus=$1 out=$2
shift 2
flags=("$@")

: "${PAIRS:=en-de,de-en,en-fr,fr-en}" "${UPDATES:=}" "${DISTILL:=1}" "${DICTIONARIES:=}"
: "${TRAIN:=train}" "${VALID:=val}" "${TEST:=test_2016_flickr}"
: "${SYSTEMS:=glat switch-glat-no-csbt switch-glat}"
first_pair=${PAIRS%%,*} teacher=$out/transformer/model

# Finished steps are skipped, which is right only while they would be made in the same way.
settings="corpus=$(cd "$corpus" && pwd) PAIRS=$PAIRS UPDATES=$UPDATES DISTILL=$DISTILL splits=$TRAIN,$VALID,$TEST flags=$*"
mkdir -p "$out/results"
if [[ -f $out/settings.txt && $(<"$out/settings.txt") != "$settings" ]]; then
    echo "$out was started with other settings (see $out/settings.txt); use those, or a new folder" >&2
    exit 1
fi

prepare() { # DATA PAIRS [FLAG...]
    [[ -f $out/$1/config.json ]] ||
        xlnmt prepare --pairs "$2" --train "$corpus/$TRAIN" --valid "$corpus/$VALID" --test "$corpus/$TEST" \
            --out "$out/$1" "${@:3}"
}

train() { # SYSTEM DATA PRESET [FLAG...]
    [[ -f $out/$1/model/config.json ]] ||
        xlnmt train "$out/$2" --preset "$3" --out "$out/$1" ${UPDATES:+--max-update "$UPDATES"} "${@:4}" ${flags[@]+"${flags[@]}"}
}

train_student() { # SYSTEM DATA PRESET [FLAG...]
    [[ $DISTILL == 1 ]] || { train "$@"; return; }
    [[ -f $out/$2-distilled/config.json ]] || xlnmt distill "$teacher" "$out/$2" --out "$out/$2-distilled"
    train "$1" "$2-distilled" "${@:3}" --from "$teacher"
}

prepare data "$PAIRS"
echo "$settings" >"$out/settings.txt"
train transformer data multilingual-transformer
for system in $SYSTEMS; do
    case $system in
    glat)
        prepare data-bilingual "$first_pair" --vocabulary-from "$teacher"
        train_student glat data-bilingual glat
        ;;
    switch-glat-no-csbt) train_student "$system" data switch-glat --csbt-weight 0 ;;
    switch-glat) train_student "$system" data switch-glat ;;
    *) echo "unknown system $system; choose from glat, switch-glat-no-csbt and switch-glat" >&2 && exit 2 ;;
    esac
done

for pair in ${PAIRS//,/ }; do
    src=${pair%-*} tgt=${pair#*-} outputs=()
    for system in transformer $SYSTEMS; do
        [[ $system != glat || $pair == "$first_pair" ]] || continue
        output=$out/$system/test.$pair.$tgt
        [[ $output -nt $out/$system/model/config.json ]] ||
            xlnmt translate "$out/$system/model" --src "$src" --tgt "$tgt" -i "$out/data/text/test.$pair.$src" -o "$output"
        outputs+=("$system=$output")
    done
    compare=(--ref "$out/data/text/test.$pair.$tgt" --lang "$tgt" --metrics bleu repeats --json)
    xlnmt compare "${outputs[@]}" "${compare[@]}" >"$out/results/compare.$pair.json"
    # What code-switching adds is a test against the same model without it.
    if [[ " $SYSTEMS " == *" switch-glat-no-csbt "* && " $SYSTEMS " == *" switch-glat "* ]]; then
        xlnmt compare "$out"/{switch-glat-no-csbt,switch-glat}/"test.$pair.$tgt" "${compare[@]}" >"$out/results/csbt.$pair.json"
    fi
done

for system in transformer $SYSTEMS; do
    words=()
    [[ -z $DICTIONARIES ]] || words=(--words "$DICTIONARIES" --plot "$out/results/words.$system.svg")
    xlnmt probe "$out/$system/model" --sentences "$out/data" ${words[@]+"${words[@]}"} --json >"$out/results/probe.$system.json"
done

python "$(dirname "$0")/table.py" "$out/results" "$PAIRS" | tee "$out/results.md"
