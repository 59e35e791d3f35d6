#!/usr/bin/env bash
# Reproduces the Flickr8k scores in the manual, and the shipped models. Run it again to carry on after an interruption.
# Usage: scripts/flickr8k.sh FOLDER, which has Flickr8k.token.txt, the three list files and images/.
set -eu
source=$1 data=data/flickr8k runs=runs/flickr8k experiments=$(dirname "$0")/experiments

prepare() {
    vscap prepare "$source/Flickr8k.token.txt" --images "$source/images" \
        --train-list "$source/Flickr_8k.trainImages.txt" \
        --val-list "$source/Flickr_8k.devImages.txt" \
        --test-list "$source/Flickr_8k.testImages.txt" "$@"
}
prepare --out $data
prepare --out $data-float --precision float32
prepare --out $data-siglip --backbone siglip-base
prepare --out $data-boxes --regions boxes

run() {
    local name=$1 data=$2
    shift 2
    vscap train "$data" --out "$runs/$name" "$@"
    vscap evaluate "$runs/$name" "$data" --intervals --diversity
}

run default-xe $data-siglip --set styles=true
run default $data-siglip --init $runs/default-xe --objective scst
run mobile-xe $data --set styles=true
run mobile $data --init $runs/mobile-xe --objective scst
for style in simple compound complex; do
    vscap evaluate $runs/default $data-siglip --style $style --no-meteor
    vscap evaluate $runs/mobile $data --style $style --no-meteor
done

run xe $data
run xe-float $data-float
run scst $data-float --init $runs/xe-float --objective scst
for model in crur vs-crur hadamard; do
    run $model $data-float --model $model
done
run hadamard-direct $data-float --model hadamard --set snap=false

python "$experiments/ablations.py" $data $data-boxes $runs/ablations
python "$experiments/grounding.py" "$source/images" \
    $runs/mobile $data $runs/ablations/grid $data $runs/ablations/boxes $data-boxes
