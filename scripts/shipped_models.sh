#!/usr/bin/env bash
# Makes the two shipped models, and scores them. Run it again to carry on after an interruption.
# Usage: scripts/shipped_models.sh CAPTIONS PHOTO_FOLDER SENTENCES [OPTIONS FOR vscap evaluate, such as --objects FILE]
# CAPTIONS is JSON Lines, with a list of captions in `text`.
# It needs the tagger, for the styles, and downloads SigLIP's text tower, for the sentences and the names.
# OUT is the folder that gets the models, and XE and SCST hold further options.
# Afterwards, `python -m scripts.convert_shipped` remakes the files with which `mobile` captions at once.
set -eu
captions=$1 photos=$2 sentences=$3 score=("${@:4}") out=${OUT:-saved_models}

make_model() {
    local name=$1 backbone=$2 sentence_weight=$3 grounding=$4 runs=runs/shipped
    local data=("data/shipped-$backbone" "data/shipped-$backbone-text")
    vscap prepare "$captions" --images "$photos" --out "${data[0]}" --backbone "$backbone"
    vscap prepare "$sentences" --text-only --out "${data[1]}" --backbone "$backbone"
    vscap train "${data[@]}" --weights 1 "$sentence_weight" --out "$runs/$name-xe" --epochs 5 \
        --set styles=true everyday_names=true grounding_weight=$grounding batch_size=96 ${XE-}
    vscap train "${data[@]}" --weights 1 0.25 --out "$runs/$name" --init "$runs/$name-xe" --objective scst --epochs 3 \
        --set object_weight=0.7 stock_weight=0.3 samples=5 ${SCST-}
}

make_model default siglip2-base 1 0.05
cp runs/shipped/default/model.keras "$out/default.keras"

# `mobile` gains from more SCST, on the photos that have four or more captions, whose rewards are the least noisy.
make_model mobile dinov2-small 0.6 0
python -c 'import json, sys; sys.stdout.writelines(row for row in sys.stdin if len(json.loads(row)["text"]) >= 4)' \
    <"$captions" >data/several.jsonl
vscap prepare data/several.jsonl --images "$photos" --out data/several --backbone dinov2-small
vscap train data/several --out runs/shipped/mobile-more --init runs/shipped/mobile --objective scst --epochs 4 \
    --set object_weight=0.7 samples=5 learning_rate=3e-4 ${SCST-}
cp runs/shipped/mobile-more/model.keras "$out/mobile.keras"
vscap export "$out/mobile.keras" --format tflite --quantize int8 --out runs/shipped/mobile.tflite --overwrite

vscap evaluate "$out/default.keras" data/shipped-siglip2-base --intervals --diversity "${score[@]}"
vscap evaluate runs/shipped/mobile.tflite data/shipped-dinov2-small --intervals --diversity "${score[@]}"
