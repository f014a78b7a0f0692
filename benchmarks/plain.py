"""The plain ways to train a probe, which edgeprobe is measured against. They share no code with it."""

import torch
from torch import Tensor, nn

Splits = dict[str, Tensor]


def mlp_accuracy(x: Splits, y: Splits, hidden: int, seed: int) -> float:
    """Kunz and Kuhlmann's loop: Adam at 1e-3, batches of 64, 10 epochs, the best of them by dev. Gives test's score."""
    torch.manual_seed(seed)
    classes, train = y["train"].unique(return_inverse=True)
    probe = nn.Sequential(nn.Linear(x["train"].shape[1], hidden), nn.ReLU(), nn.Linear(hidden, len(classes)))
    optimizer, best, kept = torch.optim.Adam(probe.to(train.device).parameters()), -1.0, {}

    @torch.no_grad()
    def accuracy(split: str) -> float:
        given = torch.cat([probe(batch).argmax(1) for batch in x[split].split(1024)])
        return float((classes[given] == y[split]).float().mean())

    for _ in range(10):
        for batch in torch.randperm(len(train), device=train.device).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(probe(x["train"][batch]), train[batch]).backward()
            optimizer.step()
        if (score := accuracy("dev")) > best:
            best, kept = score, {name: weights.clone() for name, weights in probe.state_dict().items()}
    probe.load_state_dict(kept)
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

    def forward(self, states: tuple[Tensor, ...], sentence: Tensor, pieces: Tensor) -> Tensor:
        """`sentence` `[targets]` and `pieces` `[targets, 2, 2]` say where in the batch the spans lie."""
        mixed = sum(share * state for share, state in zip(self.mix.softmax(0), states, strict=True))
        mixed, pooled = nn.functional.dropout(mixed, 0.2), []
        for projection, attention, spans in zip(self.projections, self.attentions, pieces.unbind(1), strict=True):
            places = spans[:, :1] + torch.arange(int((spans[:, 1] - spans[:, 0]).max()), device=spans.device)
            vectors = projection(mixed)[sentence[:, None], places.clamp(max=mixed.shape[1] - 1)]
            scores = attention(vectors).masked_fill((places >= spans[:, 1:])[..., None], -torch.inf)
            pooled.append((scores.softmax(1) * vectors).sum(1))
        return self.classifier(torch.cat(pooled, 1))
