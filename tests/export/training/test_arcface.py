import math

import pytest
import torch
from pytorch_metric_learning.losses import ArcFaceLoss

from edge_export.training.arcface import ArcFace


@pytest.mark.parametrize(("margin", "scale"), [(0.3, 30), (0.5, 64), (0, 8)])
def test_loss_and_gradient_match_pytorch_metric_learning(margin, scale):
    torch.manual_seed(0)
    ours, theirs = ArcFace(5, 3, margin, scale), ArcFaceLoss(5, 3, math.degrees(margin), scale)
    theirs.W.data = 3 * ours.centres.data.T
    labels = torch.arange(200) % 5
    vectors = torch.randn(200, 3)
    vectors[0] = 0.05 - ours.centres.data[0]  # Nearly opposite, where the margin would pass π.
    losses = [loss(vectors.requires_grad_(), labels) for loss in (ours, theirs)]
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss, vectors) for loss in losses), atol=1e-4, rtol=1e-3)


def test_a_vector_on_its_centre_has_a_finite_gradient():
    loss, vectors = ArcFace(2, 2, 0.3, 30), torch.eye(2, requires_grad=True)
    loss.centres.data = torch.eye(2)
    loss(vectors, torch.arange(2)).backward()
    assert vectors.grad.isfinite().all()
