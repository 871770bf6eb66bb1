"""``python -m prevlib``."""

import sys

from prevlib.cli import main

sys.exit(main())
