"""A small PyTorch model with what real ones have. The tests name its lines by their text."""

import dataclasses

import torch
from torch import nn

WIDTH, HIDDEN, VOCABULARY = 32, 48, 80


@dataclasses.dataclass
class Output:
    logits: torch.Tensor


torch.utils._pytree.register_dataclass(Output)


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.up_proj = nn.Linear(WIDTH, HIDDEN, bias=False)
        self.down_proj = nn.Linear(HIDDEN, WIDTH, bias=False)
        # Stored column by column.
        self.down_proj.weight = nn.Parameter(torch.randn(HIDDEN, WIDTH).t() / 8)

    def forward(self, x):
        hidden = self.up_proj(x).softmax(-1)
        return self.down_proj(hidden)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.mlp = Mlp()

    def forward(self, x):
        x = self.mlp(x).relu_()
        return x.cumsum(-1)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList([Block(), Block(), Block()])
        self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)
        self.head.weight = self.embed.weight
        self.register_buffer("scale", torch.rand(WIDTH), persistent=False)

    def forward(self, ids, *, mask, scaled=True):
        with torch.no_grad():
            steps = torch.diff(mask, dim=1, prepend=mask[:, :1])
        x = self.embed(ids) + steps[..., None] * (self.scale if scaled else 1)
        for layer in self.layers[:2]:
            x = layer(x)
        return Output(self.head(x))


class Accumulator(nn.Module):
    """It keeps state in buffers, and has ops that IREE knows and cannot lower."""

    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.arange(8.0))
        self.register_buffer("last", torch.ones(8), persistent=False)
        self.weight = nn.Parameter(torch.full((8,), 2.0))
        self.keep = torch.arange(8) % 3 > 0
        self.norm = nn.BatchNorm1d(8).eval()
        self.norm.running_var.fill_(4)

    def forward(self, x):
        self.total.add_(x.sum(0) * self.weight + self.last)
        self.last.copy_(x[0])
        keep = x.new_ones((), dtype=torch.bool) & self.keep
        return self.total + torch.xlogy(x[0], self.norm(x)[1].abs()) * keep, None


class Appender(nn.Module):
    """Its mask is one longer than its past. One buffer is unsigned, and one has no elements."""

    def __init__(self):
        super().__init__()
        self.register_buffer("levels", torch.arange(192, 256, dtype=torch.uint8))
        self.register_buffer("nothing", torch.zeros(0))

    def forward(self, past, mask):
        return torch.cat([self.nothing, past, past[:1]])[:, None] * mask[:, None] + self.levels


def decoder():
    torch.manual_seed(0)
    model, batch = Decoder().eval(), {0: torch.export.Dim("batch")}
    options = {"mask": torch.ones(2, 5), "scaled": True}
    ids = torch.zeros(2, 5, dtype=torch.int64)
    return model, torch.export.export(model, (ids,), options, dynamic_shapes=(batch, batch, None))


class Learner(nn.Module):
    """It changes a parameter, does arithmetic on a size, and promotes unsigned bytes."""

    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.full((4,), 2.0))

    def forward(self, x):
        y, n = x / 255, x.shape[0]
        with torch.no_grad():
            self.gain.add_(y[:4])
        side = torch.sym_int(torch.sym_sqrt(n))
        scaled = y * n**-0.5 + torch.sym_sqrt(n) + n**2 + n**0.25 + torch.sym_max(n, 20)
        bytes_ = y * x + torch.maximum(y, x) + (x > 130.5) + x.sum()
        return y.reshape(side, side).sum(0), scaled, bytes_, self.gain * 2


class Brancher(nn.Module):
    """Its export holds one branch, and guards on inputs of each kind."""

    def forward(self, x, extra, *more, z):
        y = extra["rows"][1]
        if (
            x.shape[0] % 4 == 0
            and y.shape[0] > x.shape[0]
            and more[0].shape[0] % 3
            and z.shape[0] != 9
        ):
            return x * 2
        return x + 1
