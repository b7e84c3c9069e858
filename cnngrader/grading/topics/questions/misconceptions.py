"""The usual slips, each with what to tell a student whose answer it reproduces.

`formulas` can make any of them on purpose. Where two give the same answer, the earlier is named.
"""

from enum import StrEnum


class ShapeSlip(StrEnum):
    IGNORED_STRIDE = (
        "That moves the kernel one pixel at a time, but it moves `strides` pixels, so it stops in "
        "fewer places."
    )
    ROUNDED_UP = (
        "That rounds up. With `padding='valid'` a window that would hang over the edge is dropped, "
        "so round down."
    )
    SAME_FOR_VALID = (
        "That is what `padding='same'` gives. With `'valid'`, the default, nothing is added "
        "around the edge, so the kernel fits in fewer places."
    )
    ROUNDED_DOWN = (
        "That rounds down. `padding='same'` adds enough zeros for a last window that hangs over "
        "the edge, so round up."
    )
    VALID_FOR_SAME = (
        "That is what `padding='valid'` gives. `'same'` adds zeros around the edge, so the size "
        "of the window makes no difference to the output's."
    )
    PADDED_TOO_MUCH = (
        "That pads each side by `kernel_size // 2`, which is one pixel too many in all when the "
        "kernel is even. Keras pads the two sides unequally."
    )
    PADDED_TOO_LITTLE = (
        "That pads each side by `(kernel_size - 1) // 2`, which is one pixel too few in all when "
        "the kernel is even. Keras pads the two sides unequally."
    )
    UNROUNDED = (
        "That has a fraction of a pixel. Round each side: down with `padding='valid'`, the "
        "default, and up with `'same'`."
    )
    FORGOT_FIRST = (
        "That counts the steps that the window takes, but not the place where it starts: add 1."
    )
    POOL_STEPS_ONE = (
        "That slides the pooling window one pixel at a time, but by default it moves by its own "
        "size, so that windows do not overlap."
    )
    POOL_STEPS_SIZE = (
        "That moves the pooling window by its own size, but this layer sets `strides`."
    )
    KEPT_CHANNELS = (
        "That keeps the input's channels, but each filter makes one output channel, however many "
        "go in."
    )
    MULTIPLIED_CHANNELS = (
        "That multiplies the channels by the filters, but each filter sums over all the input's "
        "channels and makes just one."
    )
    POOLED_CHANNELS = (
        "That shrinks the channels too, but pooling treats each channel by itself and keeps them "
        "all."
    )
    FLATTENED_ONE_CHANNEL = (
        "That flattens only one channel, but `Flatten` lays out every value: height x width x "
        "channels."
    )
    FLATTENED_SUM = (
        "That adds the height, width and channels, but `Flatten` lays out every value, so "
        "multiply them."
    )
    GLOBAL_KEPT_AXES = (
        "That keeps a height and a width of 1, but global pooling drops those two axes."
    )
    GLOBAL_FLATTENED = (
        "That is what `Flatten` gives. Global pooling keeps only one value for each channel."
    )
    GLOBAL_OVER_CHANNELS = (
        "That pools across the channels, but global pooling works across the height and width, "
        "and keeps one value for each channel."
    )
    SWAPPED_SIDES = "That puts the width first. Keras orders a shape (height, width, channels)."
    CHANNELS_FIRST = "That puts the channels first. Keras orders a shape (height, width, channels)."
    NO_CHANNELS = "That leaves out the last axis, which counts the channels."
    WITH_BATCH = "That begins with a batch of 1. Leave the batch axis out, or write it as `None`."
    MULTIPLIED_OUT = (
        "That is how many values the output holds, but its shape lists the height, width and "
        "channels separately."
    )


class PoolSlip(StrEnum):
    MAX_FOR_AVERAGE = "That takes each window's largest value, but average pooling takes its mean."
    AVERAGE_FOR_MAX = "That takes each window's mean, but max pooling takes its largest value."
    SUMMED = "That adds each window up, but pooling takes its largest value or its mean."
    TRUNCATED = "That drops the fractions, but an average need not be a whole number."
    TRANSPOSED = "That swaps rows and columns. Go along the top row of windows first."


class CountSlip(StrEnum):
    NO_BIAS = "That counts the weights, but each filter or unit also has a bias."
    NO_CHANNELS = (
        "That gives each filter a flat kernel, but a filter is as deep as its input: it has a "
        "weight for every input channel at each place in the kernel."
    )
    BIAS_ANYWAY = "That includes biases, but a layer with `use_bias=False` has none."
    ONE_BIAS = "That adds one bias to the whole layer, but each filter or unit has its own."
    BIAS_PER_INPUT = "That adds a bias for each input, but biases belong to the units: one each."
    BIAS_PER_CHANNEL = (
        "That gives a filter one bias for each input channel, but it sums over the channels first "
        "and then adds a single bias."
    )
    IMAGE_CHANNELS = (
        "That gives every convolution the image's channels, but a later one receives as many "
        "channels as the one before it has filters."
    )
    KERNEL_SIDE = "That counts one side of the kernel, but it has height x width places."
    SQUARE_KERNEL = "That takes the kernel to be square, but its height and width differ."
    ONE_FILTER = "That is one filter's share, but each filter has parameters of its own."
    UNSHARED = (
        "That counts the filters again at every position, but a convolution uses the same weights "
        "everywhere, so the image's size makes no difference."
    )
    CHANNELS_TWICE = (
        "That multiplies by the input's channels once more, but each filter's weights already "
        "cover all of them."
    )
    ADDED = (
        "That adds the inputs and the units, but every input has a weight to every unit, so "
        "multiply them, and then add the biases."
    )
    ONE_PER_CHANNEL = (
        "That gives `BatchNormalization` one value for each channel, but it keeps a scale, a "
        "shift, a moving mean and a moving variance."
    )
    ONLY_TRAINABLE = (
        "That counts only the trainable scale and shift of `BatchNormalization`, but it also "
        "stores a moving mean and a moving variance for each channel."
    )
    ALL_FOUR = (
        "That counts all four values that `BatchNormalization` has for each channel, but only the "
        "scale and shift are trainable, and only the moving mean and variance are not."
    )
    NO_NORMALIZATION = "That leaves out `BatchNormalization`, which has parameters too."
    NORMALIZED_PIXELS = (
        "That gives `BatchNormalization` parameters for every pixel, but all the pixels of a "
        "channel share them."
    )


class AnySlip(StrEnum):
    LEFT_OUT = "That leaves a layer out."


Slip = ShapeSlip | PoolSlip | CountSlip | AnySlip
