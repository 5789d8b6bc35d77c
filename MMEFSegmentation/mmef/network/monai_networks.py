"""The paper's feature networks, from MONAI: its UNet and its nnU-Net.

Both use batch normalisation. Instance normalisation would make a voxel's features depend on how
the image was cut into patches and tiles.
"""

from collections.abc import Sequence
from functools import partial

from monai.networks.nets.dynunet import DynUNet
from monai.networks.nets.unet import UNet
from torch import Tensor, nn

from mmef.model.card import Architecture
from mmef.network.features import FeatureNetwork, rows


class MonaiNetwork(FeatureNetwork):
    def __init__(self, architecture: Architecture, inputs: int, outputs: int) -> None:
        super().__init__()
        widths = architecture.widths
        halvings = [2] * (len(widths) - 1)
        self.stride = architecture.stride
        self.network: nn.Module
        if architecture.network == "unet":
            self.network = UNet(
                3, inputs, outputs, widths, halvings, kernel_size=5, num_res_units=2, norm="batch"
            )
            self.reach = 12 * self.stride
        else:
            kernels, strides = [3] * len(widths), [1, *halvings]
            self.network = DynUNet(
                3, inputs, outputs, kernels, strides, halvings, filters=widths, norm_name="batch"
            )
            self.reach = 6 * self.stride

        # The decoder's channels drop out on their way up to each finer level.
        risers = [each for each in self.network.modules() if isinstance(each, nn.ConvTranspose3d)]
        self.dropout = architecture.dropout
        self.dropout_widths = [riser.in_channels for riser in risers]
        for index, riser in enumerate(risers):
            riser.register_forward_pre_hook(partial(self._drop, index))

    def forward(self, images: Tensor, dropout: Tensor, voxels: Tensor) -> Tensor:
        return rows(self.decode([images], dropout)).index_select(0, voxels).T

    def encode(self, images: Tensor) -> list[Tensor]:
        return [images]

    def decode(self, levels: Sequence[Tensor], dropout: Tensor) -> Tensor:
        self._weights = dropout[..., None, None, None].split(list(self.dropout_widths), 1)
        logits: Tensor = self.network(levels[0].expand(len(dropout), -1, -1, -1, -1))
        return logits

    def read(self, detail: Tensor, context: Tensor, voxels: Tensor) -> Tensor:
        z, y, x = voxels.unbind(1)
        return context.transpose(0, 1)[:, :, z, y, x].flatten(1)

    def _drop(self, index: int, riser: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        weighted: Tensor = inputs[0] * self._weights[index].to(inputs[0])
        return weighted
