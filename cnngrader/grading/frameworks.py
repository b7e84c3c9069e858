"""What students are told that depends on their framework."""

SPLIT = "`x_train, x_val, y_train, y_val = train_test_split(x_train, y_train, test_size=0.1)`"
ADD_DROPOUT = "Add `layers.Dropout(0.3)` before your last `Dense` layer."


def falling_rate(in_place_of: float = 0.001) -> str:
    """Falling from a low rate, a model would learn less in the same time, so that is raised."""
    peak = max(in_place_of, min(3 * in_place_of, 0.003))
    return (
        f"give the optimizer `keras.optimizers.schedules.CosineDecay({peak:.2g}, epochs * "
        "batches)` as its learning rate, where `batches` is the number in one epoch"
    )
