#!/usr/bin/env bash
# The VS-LSTM paper's COCO scores from bottom-up features, and the test server's files. Run it again to carry on.
# Usage: scripts/coco.sh FOLDER, which has dataset_coco.json (Karpathy's), captions_val2014.json,
# image_info_test2014.json, and the TSV files in trainval/ and test2014/.
# XE, SCST and SCORE hold further options, such as XE="--epochs 1" SCORE=--no-meteor.
set -eu
source=$1 data=data/coco runs=runs/coco

vscap prepare "$source/dataset_coco.json" --features "$source"/trainval/*.tsv* --features-name bottom-up --out $data

vscap train $data --out $runs/xe --preset paper ${XE-}
vscap evaluate $runs/xe $data ${SCORE-}
vscap train $data --out $runs/scst --init $runs/xe --objective scst ${SCST-}
vscap evaluate $runs/scst $data ${SCORE-}

for_server() {
    local part=$1 list=$source/$2 features=$source/$3
    vscap prepare "$list" --no-captions --features "$features"/*.tsv* --features-name bottom-up --out "$data-$part"
    python "$(dirname "$0")/coco_results.py" $runs/scst "$data-$part" "$list" "$runs/captions_${part}_vscap_results.json"
}

for_server val2014 captions_val2014.json trainval
for_server test2014 image_info_test2014.json test2014
python -m zipfile -c $runs/results.zip $runs/captions_{val,test}2014_vscap_results.json
