"""Convolutions, pooling, and the other ops that slide a window or move blocks of an image."""

from collections.abc import Sequence
from typing import NamedTuple

from tfmsg.shapes._attrs import Undecided
from tfmsg.shapes._inference import Contradiction
from tfmsg.shapes._operands import Operands, Outputs, ShapeMismatch, divided, rule
from tfmsg.shapes._patterns import patterns
from tfmsg.shapes._rules.arrays import paired_sums
from tfmsg.shapes._sizes import UNKNOWN, Dim, Dims, Shape, Size, ceil_div, of_rank, product

# If a window is slightly larger than its input, kernels give an empty output, but TensorFlow's
# graph importer rejects the node. These ops are the exceptions that it accepts.
_IMPORTED_AS_THEY_RUN = ("Dilation2D", "ExtractImagePatches", "ExtractVolumePatches")


class ImageLayout(NamedTuple):
    """The positions of an image's spatial axes and channel axis. The leading axes are the batch."""

    space: slice
    channel: int

    @staticmethod
    def of(n: Operands, axes: int) -> "ImageLayout":
        """Return the layout of a node's `data_format`, for this number of spatial axes."""
        name = n.text("data_format")
        if name == "NCHW_VECT_C":
            raise Undecided
        if name.startswith("NC") or name == "CHANNELS_FIRST":
            return ImageLayout(slice(-axes, None), -axes - 1)
        return ImageLayout(slice(-axes - 1, -1), -1)

    def shape(self, image: Dims, space: Sequence[Dim], channels: Dim) -> Dims:
        """Return the shape `image` with its spatial sizes and its channels replaced."""
        sizes = list(image)
        sizes[self.space], sizes[self.channel] = space, channels
        return tuple(sizes)


def _slide(
    n: Operands, layout: ImageLayout, image: Dims, window: Sequence[Dim], strides: Sequence[Dim]
) -> list[Dim]:
    """Return the output size of a sliding window along each spatial axis."""
    sizes = image[layout.space]
    padding = n.text("padding")
    if padding == "SAME":
        return [ceil_div(*pair) for pair in zip(sizes, strides[layout.space], strict=True)]
    rates = (n.numbers("dilations") or n.numbers("rates") or [1] * len(image))[layout.space]
    if padding == "EXPLICIT":
        added = paired_sums(tuple(n.numbers("explicit_paddings")))[layout.space]
    else:
        added = [0] * len(sizes)
    axes = zip(sizes, added, window, rates, strides[layout.space], strict=False)
    return [_places(n, *axis) for axis in axes]


def _places(n: Operands, size: Dim, added: Dim, window: Dim, rate: int, stride: Dim) -> Dim:
    """Return the output size of a sliding window along one axis that is padded by `added`."""
    if isinstance(window, Size) or isinstance(added, Size) or isinstance(stride, Size):
        return UNKNOWN
    span = (window - 1) * rate + 1
    if isinstance(size, Size):
        return ceil_div(size - (span - 1 - added), stride)
    room = size + added - span
    if room >= 0:
        return room // stride + 1
    reason = f"a window of {span} does not fit in {size + added}"
    if room <= -2 * stride:
        raise ShapeMismatch(reason)
    # The window is slightly too large. TensorFlow's kernels then give an empty output, but its
    # graph importer rejects the node for most ops.
    if n.node.op not in _IMPORTED_AS_THEY_RUN:
        n.unimportable[n.node] = Contradiction(n.node, f"cannot be imported: {reason}")
    return 0


@rule("Conv Conv2D Conv3D _FusedConv2D _FusedConv3D")
def _convolution(n: Operands) -> Shape:
    strides = n.numbers("strides")
    axes = len(strides) - 2
    layout = ImageLayout.of(n, axes)
    kernel = n.ranked(1, axes + 2)
    image = n.ranked(0, axes + 1 + n.number("batch_dims", 1))
    if n.text("filter_format", "HWIO") != "HWIO":
        raise Undecided
    # A grouped convolution has a multiple of the filter's input channels.
    if isinstance(kernel[-2], int) and kernel[-2]:
        divided(image[layout.channel], kernel[-2])
    return layout.shape(image, _slide(n, layout, image, kernel[:-2], strides), kernel[-1])


@rule("DepthwiseConv2dNative FusedDepthwiseConv2dNative _FusedDepthwiseConv2dNative")
def _depthwise(n: Operands) -> Shape:
    layout = ImageLayout.of(n, 2)
    image = n.ranked(0, 4)
    kernel = n.ranked(1, 4)
    channels = n.merge(image[layout.channel], kernel[2]) * kernel[3]
    return layout.shape(image, _slide(n, layout, image, kernel[:2], n.numbers("strides")), channels)


@rule("Dilation2D")
def _dilation(n: Operands) -> Shape:
    layout = ImageLayout.of(n, 2)
    image = n.ranked(0, 4)
    kernel = n.ranked(1, 3)
    space = _slide(n, layout, image, kernel[:2], n.numbers("strides"))
    return layout.shape(image, space, n.merge(image[3], kernel[2]))


@rule("Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput")
def _transposed_convolution(n: Operands) -> Shape:
    rank = len(n.numbers("strides"))
    layout = ImageLayout.of(n, rank - 2)
    kernel = n.ranked(1, rank)
    given = n.ranked(2, rank)
    sizes = n.sizes(0) or n.exactly(0, rank)
    # `input_sizes` may give only the height and the width, without batch and channels.
    if len(sizes) == 2:
        return layout.shape(given, sizes, kernel[-2])
    sizes = n.exactly(0, rank)
    channels = sizes[layout.channel]
    if not isinstance(channels, int) and n.node.op != "Conv2DBackpropInput":
        # Only Conv2DBackpropInput has grouped convolutions. For the other ops, the result has as
        # many channels as the filter has input channels.
        channels = kernel[-2]
    return layout.shape((n.merge(sizes[0], given[0]), *sizes[1:]), sizes[layout.space], channels)


@rule("AvgPool AvgPool3D MaxPool MaxPool3D MaxPoolV2 MaxPoolWithArgmax")
def _pool(n: Operands) -> Outputs:
    window: Sequence[Dim]
    strides: Sequence[Dim]
    if n.node.op == "MaxPoolV2":
        window, strides = n.exactly(1, 4), n.exactly(2, 4)
    else:
        window, strides = n.numbers("ksize"), n.numbers("strides")
    layout = ImageLayout.of(n, len(window) - 2)
    image = n.ranked(0, len(window))
    channels = image[layout.channel] // window[layout.channel]
    shape = layout.shape(image, _slide(n, layout, image, window[layout.space], strides), channels)
    return [shape, shape] if n.node.op == "MaxPoolWithArgmax" else shape


@rule("FractionalAvgPool FractionalMaxPool")
def _fractional_pool(n: Operands) -> Outputs:
    pairs = zip(n.ranked(0, 4), n.attr("pooling_ratio").list.f, strict=True)
    shape = tuple(_shrunk(size, ratio) for size, ratio in pairs)
    return [shape, (shape[1] + 1,), (shape[2] + 1,)]


def _shrunk(size: Dim, ratio: float) -> Dim:
    """Return an axis's size after fractional pooling, or UNKNOWN if rounding could change it."""
    if isinstance(size, Size):
        return size if ratio == 1 else UNKNOWN
    # TensorFlow divides in single precision, which may round up to a whole number.
    return int(size / ratio) if int(size / ratio) == int(size / ratio * (1 + 1e-6)) else UNKNOWN


@rule("ExtractImagePatches ExtractVolumePatches")
def _patches(n: Operands) -> Shape:
    window = n.numbers("ksizes")
    layout = ImageLayout.of(n, len(window) - 2)
    image = n.ranked(0, len(window))
    space = _slide(n, layout, image, window[1:-1], n.numbers("strides"))
    return layout.shape(image, space, image[-1] * product(window))


@rule("DepthToSpace SpaceToDepth")
def _move_depth(n: Operands) -> Shape:
    layout = ImageLayout.of(n, 2)
    image = n.ranked(0, 4)
    block = n.number("block_size")
    space, channels = image[layout.space], image[layout.channel]
    if n.node.op == "DepthToSpace":
        return layout.shape(image, [size * block for size in space], divided(channels, block**2))
    return layout.shape(image, [divided(size, block) for size in space], channels * block**2)


@rule("BatchToSpace BatchToSpaceND SpaceToBatch SpaceToBatchND")
def _move_batch(n: Operands) -> Shape:
    if n.node.op.endswith("ND"):
        block = n.sizes(1)
        image = n.dims(0, 1)
    else:
        block = (n.number("block_size"),) * 2
        image = n.ranked(0, 4)
    if block is None:
        return of_rank(len(image))
    margins = paired_sums(n.exactly(-1, 2 * len(block)))
    parts = zip(image[1 : 1 + len(block)], block, margins, strict=True)
    if n.node.op.startswith("Space"):
        batch = image[0] * product(block)
        space = [divided(size + added, side) for size, side, added in parts]
    else:
        batch = divided(image[0], product(block))
        space = [size * side - cropped for size, side, cropped in parts]
    return (batch, *space, *image[1 + len(block) :])


patterns(
    {
        "_ =[a,b,c,d] -> [a,b,c,d]": "Conv2DBackpropFilter DepthwiseConv2dNativeBackpropFilter",
        "_ =[a,b,c,d,e] -> [a,b,c,d,e]": "Conv3DBackpropFilterV2",
        "=[a,b,c,d] -> [a,b,c,d]": "AvgPoolGrad FractionalAvgPoolGrad",
        "=[a,b,c,d,e] -> [a,b,c,d,e]": "AvgPool3DGrad",
        "[a,b,c,d] -> [a,b,c,d]": """
            Dilation2DBackpropInput FractionalMaxPoolGrad LRN MaxPoolGrad MaxPoolGradV2
            MaxPoolGradWithArgmax""",
        "[a,b,c,d,e] -> [a,b,c,d,e]": "MaxPool3DGrad",
        "_ [S] -> [S]": "Dilation2DBackpropFilter MaxPool3DGradGrad MaxPoolGradGrad",
    }
)
