"""``python -m prevlib``."""

from prevlib.cli import script

script()
