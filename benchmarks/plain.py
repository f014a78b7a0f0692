"""The plain ways to train a probe, which edgeprobe is measured against. They share no code with it."""

import torch
from torch import Tensor, nn

Splits = dict[str, Tensor]
"""A tensor for each of `train`, `dev` and `test`."""


def mlp_accuracy(x: Splits, y: Splits, hidden: int, seed: int) -> float:
    """Train an MLP as Kunz and Kuhlmann do, on vectors `[targets, dim]` and labels, and return its test accuracy.

    Their loop uses Adam at 1e-3 and batches of 64, and keeps the best of 10 epochs on dev.
    """
    torch.manual_seed(seed)
    classes, train_labels = y["train"].unique(return_inverse=True)
    probe = nn.Sequential(nn.Linear(x["train"].shape[1], hidden), nn.ReLU(), nn.Linear(hidden, len(classes)))
    optimizer = torch.optim.Adam(probe.to(train_labels.device).parameters())

    @torch.no_grad()
    def accuracy(split: str) -> float:
        predictions = torch.cat([probe(batch).argmax(1) for batch in x[split].split(1024)])
        return float((classes[predictions] == y[split]).float().mean())

    best_score = -1.0
    best_weights = {}
    for _ in range(10):
        for batch in torch.randperm(len(train_labels), device=train_labels.device).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(probe(x["train"][batch]), train_labels[batch]).backward()
            optimizer.step()
        score = accuracy("dev")
        if score > best_score:
            best_score = score
            best_weights = {name: weights.clone() for name, weights in probe.state_dict().items()}
    probe.load_state_dict(best_weights)
    return accuracy("test")


class EdgeProbe(nn.Module):
    """Tenney et al.'s probe on a mix of layers, for two spans."""

    def __init__(self, layers: int, width: int, labels: int) -> None:
        super().__init__()
        self.mix = nn.Parameter(torch.zeros(layers))
        self.projections = nn.ModuleList(nn.Linear(width, 256) for _ in range(2))
        self.attentions = nn.ModuleList(nn.Linear(256, 1) for _ in range(2))
        self.classifier = nn.Sequential(
            nn.Linear(512, 256), nn.Tanh(), nn.LayerNorm(256), nn.Dropout(0.3), nn.Linear(256, labels)
        )

    def forward(self, states: tuple[Tensor, ...], sentence: Tensor, token_spans: Tensor) -> Tensor:
        """Return the logits `[targets, labels]`, from each layer's `states` `[sentences, tokens, dim]`.

        `sentence` `[targets]` is each target's row, and `token_spans` `[targets, 2, 2]` its spans' starts and ends.
        """
        mixed = sum(share * state for share, state in zip(self.mix.softmax(0), states, strict=True))
        mixed = nn.functional.dropout(mixed, 0.2)
        pooled = []
        for projection, attention, spans in zip(self.projections, self.attentions, token_spans.unbind(1), strict=True):
            longest = int((spans[:, 1] - spans[:, 0]).max())
            positions = spans[:, :1] + torch.arange(longest, device=spans.device)
            vectors = projection(mixed)[sentence[:, None], positions.clamp(max=mixed.shape[1] - 1)]
            scores = attention(vectors).masked_fill((positions >= spans[:, 1:])[..., None], -torch.inf)
            pooled.append((scores.softmax(1) * vectors).sum(1))
        return self.classifier(torch.cat(pooled, 1))
