"""The experiments of the 3LM and ART-C 2A papers, with our figures beside theirs."""

import os

# Each core has a process of its own, and idle BLAS threads would spin and count as CPU time.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
