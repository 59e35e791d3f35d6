#!/usr/bin/env bash
# The whole job on a drawn picture set. It downloads the 88 MB backbone.
set -eu
python "$(dirname "$0")/toy_pictures.py" data/toy-pictures
set -x
vscap prepare data/toy-pictures/captions.csv --images data/toy-pictures/photos --out data/toy
vscap train data/toy --out runs/toy --epochs 3
vscap evaluate runs/toy data/toy --no-meteor
vscap caption data/toy-pictures/photos/test0.png --model runs/toy
