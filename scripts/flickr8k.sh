#!/usr/bin/env bash
# Reproduces the Flickr8k scores in the manual. Run it again to carry on after an interruption.
# Usage: scripts/flickr8k.sh FOLDER, which has Flickr8k.token.txt, the three list files and images/.
set -eu
source=$1 data=data/flickr8k runs=runs/flickr8k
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
