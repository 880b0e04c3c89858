from pathlib import Path

import pytest

from jobs import python

pytest.importorskip("transformers", reason="`.ci/run torch` installs it")


@pytest.mark.parametrize("ranks", [2, 3])
def test_a_split_model(ranks):
    """One launch for all of split_on_ranks.py, since importing PyTorch is slow."""
    tests = Path(__file__).with_name("split_on_ranks.py")
    # Under mpi4py a rank that fails ends the others.
    output = python("-m", "mpi4py", "-m", "pytest", "-xq", "-pno:cacheprovider", tests, ranks=ranks)
    assert output.count(" passed") == ranks
