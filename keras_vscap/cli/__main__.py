import sys

from keras_vscap.cli import main

sys.exit(main())
