import os
import sys
from pathlib import Path

# For jobs.py.
sys.path.append(str(Path(__file__).parents[1]))
os.environ.update(OMP_NUM_THREADS="1", HF_HUB_OFFLINE="1")
