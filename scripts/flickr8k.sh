#!/usr/bin/env bash
# Reproduces the Flickr8k scores in the manual. Run it again to carry on after an interruption.
# Usage: scripts/flickr8k.sh FOLDER, which has Flickr8k.token.txt, the three list files and images/.
set -eu
source=$1 data=data/flickr8k runs=runs/flickr8k experiments=$(dirname "$0")/experiments
gentle="learning_rate=3e-4 samples=5 batch_size=32"  # for SCST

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

run siglip-xe $data-siglip --set styles=true
run siglip $data-siglip --init $runs/siglip-xe --objective scst
run dino-xe $data --set styles=true
run dino $data --init $runs/dino-xe --objective scst --set $gentle

run dino-xe-float $data-float --set styles=true
run vs-lstm $data-float --set semantic_cell=true tied_embedding=false
for model in crur vs-crur hadamard; do
    run $model $data-float --model $model
done
run hadamard-direct $data-float --model hadamard --set snap=false

for style in simple compound complex; do
    vscap evaluate $runs/siglip $data-siglip --style $style --no-meteor
    vscap evaluate $runs/dino $data --style $style --no-meteor
    vscap evaluate $runs/crur $data-float --style $style --no-meteor
    vscap evaluate $runs/vs-crur $data-float --style $style --no-meteor
done

# State perturbation at full size, in short runs that are compared on the validation split.
for gamma in none 0.1 0.5 0.9; do
    vscap train $data-float --out $runs/gamma-$gamma --init $runs/vs-lstm --objective scst --epochs 1 \
        --set gamma=$gamma $gentle
    vscap evaluate $runs/gamma-$gamma $data-float --split val --no-meteor --diversity
done

python "$experiments/ablations.py" $data $data-boxes $runs/ablations
python "$experiments/grounding.py" "$source/images" \
    $runs/dino $data $runs/siglip $data-siglip $runs/ablations/grid $data $runs/ablations/boxes $data-boxes
