"""The deepep adapter over a stand-in, so that the benchmark's checker can judge its layouts."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import torch

sys.modules["deep_ep"] = SimpleNamespace(
    **runpy.run_path(str(Path(__file__).with_name("deep_ep_stand_in.py")))
)
torch.cuda.get_device_properties = lambda device: SimpleNamespace(multi_processor_count=132)
torch.compile = lambda function, dynamic: function

from moebench.adapters import deepep  # noqa: E402


class DeepEpOnHost(deepep.DeepEp):
    on_gpu = False
