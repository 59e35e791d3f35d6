#!/usr/bin/env bash
# Makes the two shipped models, and scores them. Run it again to carry on after an interruption.
# Usage: scripts/shipped_models.sh CAPTIONS PHOTO_FOLDER [OPTIONS FOR vscap evaluate, such as --objects FILE]
# It needs the tagger, for the styles. OUT is the folder that gets the models, and XE and SCST hold further options.
set -eu
captions=$1 photos=$2 score=("${@:3}") out=${OUT:-saved_models}

make_model() {
    local name=$1 data=data/shipped-$2 runs=runs/shipped
    vscap prepare "$captions" --images "$photos" --out "$data" --backbone "$2"
    vscap train "$data" --out "$runs/$name-xe" --epochs 8 --set styles=true batch_size=64 ${XE-}
    vscap train "$data" --out "$runs/$name" --init "$runs/$name-xe" --objective scst --epochs 4 \
        --set object_weight=0.7 ${SCST-}
    cp "$runs/$name/model.keras" "$out/$name.keras"
}

make_model default siglip2-base
make_model mobile dinov2-small
[ "$out" != saved_models ] || python -m scripts.convert_shipped
vscap export "$out/mobile.keras" --format tflite --quantize int8 --out runs/shipped/mobile.tflite --overwrite

vscap evaluate "$out/default.keras" data/shipped-siglip2-base --intervals --diversity "${score[@]}"
vscap evaluate runs/shipped/mobile.tflite data/shipped-dinov2-small --intervals --diversity "${score[@]}"
