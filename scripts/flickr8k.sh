#!/usr/bin/env bash
# Reproduces the Flickr8k scores in docs/results.md. Run it again to carry on after an interruption.
# Usage: scripts/flickr8k.sh FOLDER, which has Flickr8k.token.txt, the three list files and images/.
set -eu
source=$1 data=data/flickr8k runs=runs/flickr8k

vscap prepare "$source/Flickr8k.token.txt" --images "$source/images" --out $data \
    --train-list "$source/Flickr_8k.trainImages.txt" \
    --val-list "$source/Flickr_8k.devImages.txt" \
    --test-list "$source/Flickr_8k.testImages.txt"

run() {
    local name=$1
    shift
    vscap train $data --out "$runs/$name" "$@"
    vscap evaluate "$runs/$name" $data --intervals --diversity
}

run xe
run scst --init $runs/xe --objective scst
run crur --model crur
run vs-crur --model vs-crur
run hadamard --model hadamard
run hadamard-direct --model hadamard --set snap=false

for model in crur vs-crur; do
    for style in simple compound complex; do
        vscap evaluate $runs/$model $data --style $style --no-meteor
    done
done

# State perturbation, in short runs that are compared on the validation split.
for gamma in none 0.1 0.5 0.9; do
    vscap train $data --out $runs/gamma-$gamma --init $runs/xe --objective scst --epochs 1 --set gamma=$gamma
    vscap evaluate $runs/gamma-$gamma $data --split val --no-meteor --diversity
done
