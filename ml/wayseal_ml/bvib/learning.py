"""One turn of learning: the two halves of a split step, and the unsplit step of the baselines.

The loss is the negative of the paper's objective: β times the upper bound on I(Z, X), less the lower bound on I(Z, Y).
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wayseal_ml.bvib.dataset import Array, Samples
from wayseal_ml.bvib.model import Model, Part, forward, gaussian, pack
from wayseal_ml.bvib.recipe import Schedule
from wayseal_protocol.errors import Refused
from wayseal_protocol.training import MAX_MICRONATS, MICRONATS, Bounds


class Learner:
    """A copy of some parts of a model, or of all, that learns for one turn of `steps` batches."""

    def __init__(self, model: Model, schedule: Schedule, steps: int, *parts: Part) -> None:
        self.weights = {
            name: torch.tensor(model.weights[name], requires_grad=True) for name in model.design.layout(*parts)
        }
        self.batches: list[Bounds] = []
        self.step, self.steps = 0, steps
        self._model, self._schedule, self._recipe = model, schedule, schedule.recipe
        self._noise = schedule.random("noise")
        self._adam = torch.optim.Adam(self.weights.values(), fused=True)

    def packed(self) -> bytes:
        return pack(weight.detach().numpy() for weight in self.weights.values())

    def _descend(self, outputs: list[Tensor], gradients: list[Tensor] | None = None) -> None:
        self._adam.zero_grad()
        torch.autograd.backward(outputs, gradients)
        self._adam.param_groups[0]["lr"] = self._schedule.learning_rate(self.step, self.steps)
        self._adam.step()
        self.step += 1

    def _judge(self, mean: Tensor, spread: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Draws a latent, notes the batch's bounds, and returns the latent, the divergence and the cross-entropy."""
        latent = mean + spread * torch.tensor(self._noise.standard_normal(tuple(mean.shape), np.float32))
        divergence = ((mean.square() + spread.square() - 1) / 2 - spread.log()).sum(1).mean()
        # An autoencoder's decoder is only a probe: the labels must not shape its latent.
        seen = latent.detach() if self._model.design.generator else latent
        surprise = functional.cross_entropy(forward(self.weights, "decoder", seen), labels)
        bounds = (divergence.item() * MICRONATS, (self._recipe.label_entropy - surprise.item()) * MICRONATS)
        if not all(abs(bound) <= MAX_MICRONATS for bound in bounds):
            raise Refused("diverged", "a bound is no longer finite; training has diverged")
        self.batches.append(Bounds(*map(round, bounds)))
        return latent, divergence, surprise

    def encode(self, features: Array) -> tuple[Tensor, Tensor]:
        """The vehicle's first half of a split step: each latent's mean and standard deviation."""
        return gaussian(self.weights, torch.tensor(self._model.standardised(features)), torch)

    def decode(self, mean: Array, spread: Array, labels: Array) -> tuple[Array, Array]:
        """The server's step. Returns the loss's gradients by the means and by the standard deviations."""
        mean_in, spread_in = torch.tensor(mean, requires_grad=True), torch.tensor(spread, requires_grad=True)
        _, divergence, surprise = self._judge(mean_in, spread_in, torch.tensor(labels, dtype=torch.int64))
        self._descend([surprise + self._recipe.beta * divergence])
        assert mean_in.grad is not None and spread_in.grad is not None
        return mean_in.grad.numpy(), spread_in.grad.numpy()

    def correct(self, sent: tuple[Tensor, Tensor], gradients: tuple[Array, Array]) -> None:
        """The vehicle's second half."""
        self._descend(list(sent), [torch.tensor(gradient) for gradient in gradients])

    def learn_unsplit(self, batch: Samples) -> None:
        design, labels = self._model.design, torch.tensor(batch.labels, dtype=torch.int64)
        inputs = torch.tensor(self._model.standardised(batch.features))
        latent, divergence, surprise = self._judge(*gaussian(self.weights, inputs, torch), labels)
        if design.generator is None:
            self._descend([surprise + self._recipe.beta * divergence])
            return
        if design.generator == "cvae":
            latent = torch.hstack((latent, functional.one_hot(labels, len(design.code.classes))))
        error = (forward(self.weights, "generator", latent) - inputs).square().sum(1).mean() / 2
        self._descend([error + divergence + surprise])
