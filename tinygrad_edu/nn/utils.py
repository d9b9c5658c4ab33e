"""The names that PyTorch keeps in `torch.nn.utils`."""

from ..engine.clipping import clip_grad_norm_
from .vectors import parameters_to_vector, vector_to_parameters

__all__ = ["clip_grad_norm_", "parameters_to_vector", "vector_to_parameters"]
