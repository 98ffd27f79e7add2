"""Common architectures as PyTorch modules: as wide as the real ones, but only a few layers deep.

Each function in `ARCHITECTURES` gives a module and its example inputs, by name.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Example = tuple[nn.Module, dict[str, Tensor]]


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class Permute(nn.Module):
    def __init__(self, *order: int) -> None:
        super().__init__()
        self.order = order

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(self.order)


def conv_norm(
    before: int,
    after: int,
    window: int = 1,
    stride: int = 1,
    groups: int = 1,
    activation: Callable[[], nn.Module] = nn.ReLU,
) -> nn.Module:
    conv = nn.Conv2d(before, after, window, stride, window // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(after), activation())


def classifier(width: int) -> nn.Module:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 1000))


def image(size: int = 224) -> dict[str, Tensor]:
    return {"image": torch.randn(1, 3, size, size)}


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        parts = (self.query, self.key, self.value)
        q, k, v = (part(x).unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        return self.out(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


def feed_forward(width: int, activation: Callable[[], nn.Module] = nn.GELU) -> list[nn.Module]:
    wide = 4 * width
    return [nn.LayerNorm(width), nn.Linear(width, wide), activation(), nn.Linear(wide, width)]


def encoder_layer(width: int, heads: int) -> nn.Module:
    attention = Residual(nn.LayerNorm(width), SelfAttention(width, heads))
    return nn.Sequential(attention, Residual(*feed_forward(width)))


def long_encoder() -> Example:
    """A transformer encoder whose attention scores are larger than a core's cache."""
    layers = [encoder_layer(256, 4) for _ in range(2)]
    return nn.Sequential(*layers, nn.LayerNorm(256)), {"tokens": torch.randn(1, 768, 256)}


def convnext() -> Example:
    """Depthwise 7×7 convolutions, with layer norms and matmuls over the channels."""

    def over_channels(*layers: nn.Module) -> nn.Module:
        return nn.Sequential(Permute(0, 2, 3, 1), *layers, Permute(0, 3, 1, 2))

    def block(width: int) -> nn.Module:
        depthwise = nn.Conv2d(width, width, 7, padding=3, groups=width)
        return Residual(depthwise, over_channels(*feed_forward(width)))

    stem = nn.Conv2d(3, 96, 4, 4), over_channels(nn.LayerNorm(96))
    down = over_channels(nn.LayerNorm(96)), nn.Conv2d(96, 192, 2, 2)
    layers = (*stem, block(96), block(96), *down, block(192), block(192), classifier(192))
    return nn.Sequential(*layers), image()


def group_normed(before: int, after: int) -> nn.Module:
    conv = nn.Conv2d(before, after, 3, padding=1)
    return nn.Sequential(conv, nn.GroupNorm(8, after), nn.SiLU())


class UNetLevel(nn.Module):
    """Goes down to `inner` at half the size, comes back up, and joins the result to its input."""

    def __init__(self, width: int, inner: nn.Module) -> None:
        super().__init__()
        self.down = nn.Sequential(nn.MaxPool2d(2), group_normed(width, 2 * width))
        self.inner = inner
        self.up = nn.ConvTranspose2d(2 * width, width, 4, 2, 1)
        self.merge = group_normed(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.merge(torch.cat([x, self.up(self.inner(self.down(x)))], 1))


def unet() -> Example:
    """3×3 and transposed convolutions, with group norms and concatenated skip connections."""
    levels = UNetLevel(32, UNetLevel(64, group_normed(128, 128)))
    return nn.Sequential(group_normed(3, 32), levels, nn.Conv2d(32, 4, 1)), image(128)


def mobilenet_v2() -> Example:
    """The whole of MobileNetV2, which is quick enough as it is."""

    def block(before: int, after: int, stride: int, growth: int) -> nn.Module:
        wide = before * growth
        layers = [conv_norm(before, wide, activation=nn.ReLU6)] if growth > 1 else []
        layers.append(conv_norm(wide, wide, 3, stride, groups=wide, activation=nn.ReLU6))
        layers.append(conv_norm(wide, after, activation=nn.Identity))
        return Residual(*layers) if before == after and stride == 1 else nn.Sequential(*layers)

    layers, before = [conv_norm(3, 32, 3, 2, activation=nn.ReLU6), block(32, 16, 1, 1)], 16
    stages = (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    for width, count, stride in stages:
        layers.append(block(before, width, stride, 6))
        layers += [block(width, width, 1, 6) for _ in range(count - 1)]
        before = width
    head = conv_norm(320, 1280, activation=nn.ReLU6), classifier(1280)
    return nn.Sequential(*layers, *head), image()


class DecoderLayer(nn.Module):
    """Llama's layer: grouped-query attention with rotary positions, and a gated feed-forward."""

    def __init__(self, width: int, cache_width: int, wide: int, head: int) -> None:
        super().__init__()
        self.head = head
        self.first_norm, self.second_norm = nn.RMSNorm(width, 1e-5), nn.RMSNorm(width, 1e-5)
        self.query, self.out = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.key, self.value = (nn.Linear(width, cache_width, bias=False) for _ in range(2))
        self.gate, self.up = (nn.Linear(width, wide, bias=False) for _ in range(2))
        self.down = nn.Linear(wide, width, bias=False)

    def forward(self, x: Tensor, angles: Tensor, keys: Tensor, values: Tensor) -> list[Tensor]:
        def rotated(heads: Tensor) -> Tensor:
            low, high = heads.chunk(2, -1)
            return heads * angles.cos() + torch.cat([-high, low], -1) * angles.sin()

        normed, parts = self.first_norm(x), (self.query, self.key, self.value)
        q, k, v = (part(normed).unflatten(2, (-1, self.head)).transpose(1, 2) for part in parts)
        keys, values = torch.cat([keys, rotated(k)], 2), torch.cat([values, v], 2)
        mixed = F.scaled_dot_product_attention(rotated(q), keys, values, enable_gqa=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        normed = self.second_norm(x)
        return [x + self.down(F.silu(self.gate(normed)) * self.up(normed)), keys, values]


class Decoder(nn.Module):
    def __init__(self, depth: int, width: int, cache_width: int, head: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(16000, width)
        layers = (DecoderLayer(width, cache_width, 1536, head) for _ in range(depth))
        self.layers, self.norm = nn.ModuleList(layers), nn.RMSNorm(width, 1e-5)
        self.register_buffer("rates", (10000 ** -(torch.arange(0, head, 2) / head)).repeat(2))

    def forward(self, token: Tensor, position: Tensor, *cache: Tensor) -> list[Tensor]:
        x, angles, grown = self.embedding(token), position * self.rates, []
        for layer, keys, values in zip(self.layers, cache[::2], cache[1::2], strict=True):
            x, *pair = layer(x, angles, keys, values)
            grown += pair
        return [F.linear(self.norm(x), self.embedding.weight), *grown]


def decoder_token() -> Example:
    """One token of a language model, with its KV cache as arguments and a tied embedding."""
    depth, context = 4, 255
    names = (f"{part}{layer}" for layer in range(depth) for part in ("keys", "values"))
    cache = {name: torch.randn(1, 3, context, 64) for name in names}
    inputs = {"token": torch.tensor([[7]]), "position": torch.tensor([context])}
    return Decoder(depth, width=576, cache_width=3 * 64, head=64), inputs | cache


class DenseViT(nn.Module):
    def __init__(self, width: int = 384, side: int = 14) -> None:
        super().__init__()
        self.side = side
        self.patches = nn.Conv2d(3, width, 16, 16)
        self.positions = nn.Parameter(torch.randn(1, side * side, width))
        layers = [encoder_layer(width, 6) for _ in range(2)]
        self.layers = nn.Sequential(*layers, nn.LayerNorm(width))
        self.head = nn.Sequential(
            nn.Conv2d(width, 64, 1),
            nn.Upsample(scale_factor=4, mode="bilinear"),
            conv_norm(64, 32, 3),
            nn.Upsample(scale_factor=4, mode="bilinear", align_corners=True),
            nn.Conv2d(32, 1, 1),
        )

    def forward(self, image: Tensor) -> Tensor:
        tokens = self.layers(self.patches(image).flatten(2).transpose(1, 2) + self.positions)
        return self.head(tokens.transpose(1, 2).unflatten(2, (self.side, self.side)))


def dense_vit() -> Example:
    """A vision transformer, with a head that resizes its tokens to one value for each pixel."""
    return DenseViT(), image()


def resnext() -> Example:
    """Bottleneck blocks whose 3×3 convolution has 32 groups."""

    def block(width: int) -> nn.Module:
        half = width // 2
        grouped = conv_norm(half, half, 3, groups=32)
        widened = conv_norm(half, width, activation=nn.Identity)
        return nn.Sequential(Residual(conv_norm(width, half), grouped, widened), nn.ReLU())

    stem = conv_norm(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1), conv_norm(64, 256)
    down = conv_norm(256, 256, 3, 2, groups=32), conv_norm(256, 512)
    layers = (*stem, block(256), *down, block(512), block(512), classifier(512))
    return nn.Sequential(*layers), image()


def vocoder() -> Example:
    """Dilated 1-D convolutions, between transposed ones that raise the sample rate."""

    def dilated(width: int, window: int, dilation: int) -> nn.Module:
        conv = nn.Conv1d(width, width, window, padding=dilation * (window // 2), dilation=dilation)
        return Residual(nn.LeakyReLU(0.1), conv)

    def stage(width: int, rate: int) -> list[nn.Module]:
        up = nn.ConvTranspose1d(2 * width, width, 2 * rate, rate, rate // 2)
        return [nn.LeakyReLU(0.1), up, dilated(width, 3, 1), dilated(width, 7, 3)]

    first, last = nn.Conv1d(80, 256, 7, padding=3), nn.Conv1d(64, 1, 7, padding=3)
    layers = (first, *stage(128, 8), *stage(64, 4), nn.LeakyReLU(0.1), last, nn.Tanh())
    return nn.Sequential(*layers), {"spectrogram": torch.randn(1, 80, 200)}


class CrossStage(nn.Module):
    """Passes half of the channels through a bottleneck, and joins that to both halves."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        half = after // 2
        self.enter = conv_norm(before, after, activation=nn.SiLU)
        self.inner = Residual(*(conv_norm(half, half, 3, activation=nn.SiLU) for _ in range(2)))
        self.leave = conv_norm(3 * half, after, activation=nn.SiLU)

    def forward(self, x: Tensor) -> Tensor:
        kept, passed = self.enter(x).chunk(2, 1)
        return self.leave(torch.cat([kept, passed, self.inner(passed)], 1))


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()

        def down(before: int, after: int) -> nn.Module:
            return conv_norm(before, after, 3, 2, activation=nn.SiLU)

        self.fine = nn.Sequential(down(3, 32), down(32, 64), down(64, 128), CrossStage(128, 128))
        self.coarse = down(128, 128)
        self.pooled = conv_norm(3 * 128, 128, activation=nn.SiLU)
        self.head = nn.Sequential(CrossStage(256, 128), nn.Conv2d(128, 84, 1))

    def forward(self, image: Tensor) -> Tensor:
        fine = self.fine(image)
        pyramid = [self.coarse(fine)]
        for _ in range(2):
            pyramid.append(F.max_pool2d(pyramid[-1], 5, 1, 2))
        coarse = F.interpolate(self.pooled(torch.cat(pyramid, 1)), scale_factor=2)
        return self.head(torch.cat([coarse, fine], 1)).flatten(2).sigmoid()


def detector() -> Example:
    """In YOLO's manner: strided convolutions, splits, a pooling pyramid and a nearest resize."""
    return Detector(), image(320)


def conformer() -> Example:
    """A speech encoder, which mixes attention with gated and depthwise 1-D convolutions."""
    width = 256

    def layer() -> nn.Module:
        convolutions = Residual(
            *(nn.LayerNorm(width), Permute(0, 2, 1), nn.Conv1d(width, 2 * width, 1), nn.GLU(1)),
            *(nn.Conv1d(width, width, 31, padding=15, groups=width), nn.BatchNorm1d(width)),
            *(nn.SiLU(), nn.Conv1d(width, width, 1), Permute(0, 2, 1)),
        )
        return nn.Sequential(
            Residual(*feed_forward(width, nn.SiLU)),
            Residual(nn.LayerNorm(width), SelfAttention(width, 4)),
            convolutions,
            Residual(*feed_forward(width, nn.SiLU)),
            nn.LayerNorm(width),
        )

    layers = (nn.Linear(80, width), layer(), layer(), nn.Linear(width, 1025), nn.LogSoftmax(-1))
    return nn.Sequential(*layers), {"features": torch.randn(1, 250, 80)}


ARCHITECTURES: dict[str, Callable[[], Example]] = {
    build.__name__: build
    for build in (
        *(long_encoder, convnext, unet, mobilenet_v2, decoder_token),
        *(dense_vit, resnext, vocoder, detector, conformer),
    )
}


@torch.no_grad()
def seeded(name: str) -> Example:
    """The architecture with weights that keep its activations near a variance of 1.

    PyTorch's own weights shrink the activations with each layer, until the biases decide the
    outputs and a wrong kernel would go unseen.
    """
    torch.manual_seed(0)
    module, inputs = ARCHITECTURES[name]()
    for part in module.modules():
        if isinstance(part, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Embedding):
            part.weight.normal_(std=part.weight[0].numel() ** -0.5)
        elif isinstance(part, nn.ConvTranspose1d | nn.ConvTranspose2d):
            terms = part.weight[:, 0].numel() / torch.tensor(part.stride).prod().item()
            part.weight.normal_(std=terms**-0.5)
        elif hasattr(part, "weight"):  # A norm.
            part.weight.uniform_(0.5, 1.5)
        if getattr(part, "bias", None) is not None:
            part.bias.normal_(std=0.1)
        if isinstance(part, nn.BatchNorm1d | nn.BatchNorm2d):
            part.momentum = 1.0  # So that one call in training mode sets its statistics.
    module.train()(*inputs.values())
    return module.eval(), inputs
