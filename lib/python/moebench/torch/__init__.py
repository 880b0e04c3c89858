"""Splits the experts of a transformers model among the ranks."""

from moebench.torch.parallel import ExpertParallel, expert_parallel

__all__ = ["ExpertParallel", "expert_parallel"]
