"""The two Bayesian models on bare arrays. Nothing here imports pandas or matplotlib."""

import numpy as np

# The samplers make and free a few megabytes of temporaries in every step. By default glibc hands
# that memory back each time and faults it in again, which doubles the time of a first fit. Once it
# has seen one larger block freed, it keeps it. The block is never touched, so it costs nothing.
np.empty(16_000_000, np.uint8)
