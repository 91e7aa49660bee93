"""Images and audio: decoding, resizing, choosing boxes, and Fourier transforms."""

from tfmsg.shapes._operands import Operands, Outputs, rule
from tfmsg.shapes._patterns import patterns
from tfmsg.shapes._sizes import UNKNOWN, Shape, Size, smaller


@rule("DecodeAndCropJpeg DecodeBmp DecodeImage DecodeJpeg DecodePng")
def _decode(n: Operands) -> Shape:
    n.ranked(0, 0)
    # With this attr, a GIF gets an extra axis for its frames, so the output's rank is unknown.
    if n.flag("expand_animations"):
        return None
    size = n.exactly(1, 4)[2:] if n.node.op == "DecodeAndCropJpeg" else (UNKNOWN, UNKNOWN)
    return (*size, n.number("channels") or UNKNOWN)


@rule("EncodePng")
def _encode_png(n: Operands) -> Shape:
    return n.dims(0, 3)[:-3]


@rule("NonMaxSuppressionV4 NonMaxSuppressionV5")
def _suppress(n: Operands) -> Outputs:
    chosen = (n.size(2) if n.flag("pad_to_max_output_size") else Size(),)
    return [chosen, ()] if n.node.op.endswith("V4") else [chosen, chosen, ()]


@rule("CombinedNonMaxSuppression")
def _suppress_by_class(n: Operands) -> Outputs:
    scores = n.ranked(1, 3)
    count = n.size(3)
    batch = n.merge(n.ranked(0, 4)[0], scores[0])
    if n.flag("pad_per_class"):
        count = smaller(count, n.size(2) * scores[2])
    return [(batch, count, 4), (batch, count), (batch, count), (batch,)]


patterns(
    {
        "[b,?,?,c] =[h,w] -> [b,h,w,c]": """
            ResizeArea ResizeBicubic ResizeBilinear
            ResizeNearestNeighbor ResizeNearestNeighborGrad ScaleAndTranslate""",
        "[b,?,?,c] =[h,w] [b,2] -> [b,h,w,c]": "ExtractGlimpse ExtractGlimpseV2",
        "[b,?,?,c] _ =[h,w] -> [b,h,w,c]": "ImageProjectiveTransformV2 ImageProjectiveTransformV3",
        "[?,?,?,c] [n,4] [n] =[h,w] -> [n,h,w,c]": "CropAndResize",
        "_ _ _ =[b,h,w,c] -> [b,h,w,c]": "CropAndResizeGradImage",
        "_ _ [S] -> [S]": "CropAndResizeGradBoxes",
        "_ [S] -> [S]": "ResizeBicubicGrad ResizeBilinearGrad ScaleAndTranslateGrad",
        "[B,h,w,c] -> [B,h,w,c]": "AdjustContrast AdjustContrastv2 AdjustHue AdjustSaturation",
        "[B,3] -> [B,3]": "HSVToRGB RGBToHSV",
        "[b,h,w,c] [b,?,4] -> [b,h,w,c]": "DrawBoundingBoxes DrawBoundingBoxesV2",
        "-> [?]": """
            NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3
            NonMaxSuppressionWithOverlaps""",
        "-> [3] [3] [1,1,4]": """
            SampleDistortedBoundingBox SampleDistortedBoundingBoxV2
            StatelessSampleDistortedBoundingBox""",
        "-> [?,?,?,3]": "DecodeGif",
        "-> [3]": "ExtractJpegShape",
        "-> []": "EncodeJpeg EncodeJpegVariableQuality",
    }
)


@rule("IRFFT IRFFT2D IRFFT3D RFFT RFFT2D RFFT3D")
def _real_transform(n: Operands) -> Shape:
    axes = int(n.node.op[-2]) if n.node.op.endswith("D") else 1
    *lengths, last = n.exactly(1, axes)
    # A forward RFFT outputs only the non-negative frequencies: n // 2 + 1 on the last axis.
    if n.node.op.startswith("R"):
        last = last and last // 2 + 1
    return (*n.dims(0, axes)[:-axes], *lengths, last)


@rule("AudioSpectrogram")
def _spectrogram(n: Operands) -> Shape:
    (samples, channels) = n.ranked(0, 2)
    window = n.number("window_size")
    frames = (samples - window) // n.number("stride") + 1
    bins = (1 << (window - 1).bit_length()) // 2 + 1
    return channels, max(frames, 0) if isinstance(frames, int) else UNKNOWN, bins


@rule("DecodeWav")
def _decode_wav(n: Operands) -> Outputs:
    n.ranked(0, 0)
    wanted = n.number("desired_samples"), n.number("desired_channels")
    return [tuple(UNKNOWN if size == -1 else size for size in wanted), ()]


patterns(
    {
        "[S] -> [S]": "FFT FFT2D FFT3D IFFT IFFT2D IFFT3D",
        "[c,f,?] -> [c,f,@dct_coefficient_count]": "Mfcc",
        "-> []": "EncodeWav",
    }
)
