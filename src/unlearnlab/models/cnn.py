"""The convolutional network of Felps et al. (2020): 272,170 parameters on 32 × 32 colour images."""

from torch import Tensor, nn

MIN_SIDE = 16  # two blocks of unpadded convolutions leave nothing of a smaller image


class _ChannelsLast(nn.Module):
    """The same values in the order that convolutions and pooling run fastest on."""

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)


def cnn(shape: tuple[int, ...], classes: int) -> nn.Module:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        first = [nn.Conv2d(inputs, outputs, 3), nn.ReLU(inplace=True), nn.BatchNorm2d(outputs)]
        return [*first, nn.Conv2d(outputs, outputs, 3), nn.ReLU(inplace=True), nn.BatchNorm2d(outputs), nn.MaxPool2d(2)]

    channels, height, width = shape[0], *(((side - 4) // 2 - 4) // 2 for side in shape[1:])
    dense = [nn.Flatten(), nn.Linear(64 * height * width, 128), nn.ReLU(), nn.Linear(128, classes)]
    return nn.Sequential(_ChannelsLast(), *block(channels, 32), *block(32, 64), *dense)
