"""Trials. Each result is compared with what the trial returned on the solution."""

import cnngrader


def layer(rng, case):
    """Inputs, weights, biases and settings. Each six cases have every stride and padding."""
    height, width = rng.choice(range(5, 9), 2, replace=False)
    channels, filters = rng.integers(1, 4, 2)
    x = rng.normal(size=(rng.integers(1, 4), height, width, channels))
    w = rng.normal(size=(*rng.integers(2, 4, 2), channels, filters))
    return x, w, rng.normal(size=filters), 1 + case % 2, case % 3


def maps(rng, case):
    """Inputs, a window and a stride. Windows touch, overlap or leave gaps."""
    height, width = rng.choice(range(5, 9), 2, replace=False)
    x = rng.normal(size=(rng.integers(1, 4), height, width, rng.integers(1, 4)))
    return x, *[(2, 2), (3, 2), (2, 1), (2, 3)][case % 4]


def places(side, window, stride):
    return (side - window) // stride + 1


@cnngrader.trial
def convolution(conv_forward, rng, case):
    return conv_forward(*layer(rng, case))


@cnngrader.trial
def pooling(max_pool, rng, case):
    return max_pool(*maps(rng, case))


@cnngrader.trial
def convolution_gradients(conv_backward, rng, case):
    x, w, b, stride, pad = layer(rng, case)
    sides = [places(x.shape[1 + axis] + 2 * pad, w.shape[axis], stride) for axis in (0, 1)]
    dx, dw, db = conv_backward(rng.normal(size=(len(x), *sides, len(b))), x, w, stride, pad)
    return {"dx": dx, "dw": dw, "db": db}


@cnngrader.trial
def pooling_gradient(max_pool_backward, rng, case):
    x, size, stride = maps(rng, case)
    sides = [places(side, size, stride) for side in x.shape[1:3]]
    return max_pool_backward(rng.normal(size=(len(x), *sides, x.shape[3])), x, size, stride)


@cnngrader.trial
def large_image(filter_image, rng):
    out = filter_image(rng.random((1200, 1300)), rng.normal(size=(3, 3)))
    return out[::109, ::59], out.mean(axis=0)[::8]
