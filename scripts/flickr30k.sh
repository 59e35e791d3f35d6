#!/usr/bin/env bash
# The VS-LSTM paper's Flickr30k scores from bottom-up features. Run it again to carry on.
# Usage: scripts/flickr30k.sh dataset_flickr30k.json FEATURES..., which are TSV files or folders of .npz files.
# XE, SCST and SCORE hold further options, such as XE="--epochs 1" SCORE=--no-meteor.
set -eu
data=data/flickr30k runs=runs/flickr30k

vscap prepare "$1" --features "${@:2}" --features-name bottom-up --out $data

vscap train $data --out $runs/xe --preset paper ${XE-}
vscap evaluate $runs/xe $data ${SCORE-}
vscap train $data --out $runs/scst --init $runs/xe --objective scst ${SCST-}
vscap evaluate $runs/scst $data ${SCORE-}
