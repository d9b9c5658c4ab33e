"""Seeing backpropagation: graphs, network diagrams, the chain rule written out, and plots."""

from .drawing import Drawing
from .entry import draw
from .explanation import explain
from .maps import attention_map, feature_maps, saliency
from .movie import Movie
from .plots import activation, confusion_matrix, decision_boundary, weight_images
from .steps import backward_steps
from .surfaces import loss_surface

__all__ = [
    "Drawing", "Movie", "activation", "attention_map", "backward_steps", "confusion_matrix",
    "decision_boundary", "draw", "explain", "feature_maps", "loss_surface", "saliency", "weight_images",
]  # fmt: skip
