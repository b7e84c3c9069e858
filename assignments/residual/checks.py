"""Trials. Each result is compared with what the trial returned on the solution."""

import cnngrader


def output(block, channels, rng, case):
    x = rng.normal(size=(2, *rng.integers(4, 8, 2), channels))
    return cnngrader.forward(block, x, rng, training=case % 2 == 1)


@cnngrader.trial
def plain_block(ResidualBlock, rng, case):
    """The count tells a layer that is used twice from two layers."""
    block = ResidualBlock(filters := 2 + case)
    return {"output": output(block, filters, rng, case), "parameters": block.count_params()}


@cnngrader.trial
def projecting_block(ResidualBlock, rng, case):
    """The size changes, or the channels do, or both."""
    filters = 3 + case
    strides, channels = [(2, filters), (1, 2), (2, 2)][case % 3]
    return output(ResidualBlock(filters, strides=strides), channels, rng, case)


@cnngrader.trial
def field_of_a_stack(receptive_field, rng, case):
    count = 2 + case % 4
    sizes, strides = rng.choice([2, 3, 5, 7], count), rng.integers(1, 4, count)
    return receptive_field(sizes.tolist(), strides.tolist())
