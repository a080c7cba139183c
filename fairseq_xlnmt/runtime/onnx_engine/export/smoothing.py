"""SmoothQuant (Xiao et al. 2023) for a pretrained encoder.

A few of its channels are many times larger than the rest, and would leave those only a few of a byte's values.
Dividing them down and multiplying their weights up changes nothing in float32, and rounds far better.
"""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional


class SmoothedLinear(nn.Module):
    def __init__(self, stock: nn.Linear, largest: Tensor) -> None:
        """`largest` is each input channel's greatest magnitude. Input and weight each take half of its excess."""
        super().__init__()
        excess = (largest / largest.median().clamp(min=1e-6)).clamp(min=1).sqrt()
        self.shrink, self.weight, self.bias = nn.Parameter(1 / excess), nn.Parameter(stock.weight * excess), stock.bias

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x * self.shrink, self.weight, self.bias)


def smooth(network: nn.Module, inputs: Tensor) -> None:
    """Swap the linear layers of `network`, by what they meet when it reads `inputs`."""
    largest: dict[nn.Module, Tensor] = {}

    def measure(layer: nn.Module, arguments: Any) -> None:
        largest[layer] = arguments[0].abs().flatten(0, -2).amax(dim=0)

    # A feed-forward block's second layer reads no such channels.
    layers = {
        path: layer
        for path, layer in network.named_modules()
        if type(layer) is nn.Linear and layer.in_features <= layer.out_features
    }
    for layer in layers.values():
        layer.register_forward_pre_hook(measure)
    network(inputs)
    for path, layer in layers.items():
        if layer in largest:
            network.set_submodule(path, SmoothedLinear(layer, largest[layer]))
