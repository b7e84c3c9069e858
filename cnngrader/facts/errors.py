"""Plain explanations of the errors that learners commonly meet."""

import re

from cnngrader.evidence import Error, Evidence

# What to look for in the failed statement and its message, and the line to write instead.
OLD_KERAS = {
    r"ImageDataGenerator.*keras\.(_tf_keras\.)?preprocessing|keras\.preprocessing.*"
    r"(has no attribute|cannot import name) 'ImageDataGenerator": (
        "from tensorflow.keras.preprocessing.image import ImageDataGenerator"
    ),
    r"np_utils": "from keras.utils import to_categorical",
    r"not recognized: \{'lr'": "learning_rate=0.001  # in place of lr=",
    r"keras\.optimizers\.legacy.* not supported": "keras.optimizers.Adam(learning_rate=0.001)",
    r"attribute 'fit_generator'": "model.fit(generator, epochs=...)",
    r"attribute 'evaluate_generator'": "model.evaluate(generator)",
    r"attribute 'predict_generator'": "model.predict(generator)",
    r"attribute 'predict_classes'": "model.predict(images).argmax(axis=1)",
    r"'(Sequential|Functional)'.*predict_proba": "model.predict(images)",
    r"named '[\w.]*keras\.layers\.\w+'(?<!experimental')": "from keras.layers import Conv2D, Dense",
    r"keras\.(_tf_keras\.keras\.)?layers.*experimental|layers\.experimental": (
        "keras.layers.Rescaling, keras.layers.RandomFlip  # and so on, straight from keras.layers"
    ),
    r"vis_utils": "from keras.utils import plot_model",
    r"steps_per_epoch.*'float' object cannot|validation_steps.*'float' object cannot": (
        "steps_per_epoch=len(x_train) // batch_size"
    ),
    r"filepath provided must end in `\.weights": 'ModelCheckpoint("best.weights.h5", ...)',
    r"filepath provided must end in": 'ModelCheckpoint("best.keras", ...)',
    r"No such file.*\.keras/datasets/": (
        "Path(get_file(..., extract=True)) / folder_name  # it now returns the folder above"
    ),
    r"Invalid filepath extension|must end in `\.keras`": 'model.save("model.keras")',
    r"must end in `\.weights\.h5`": 'model.save_weights("model.weights.h5")',
    r"attribute '(output|input)_shape'": "layer.output.shape",
    r"fit\(\) got an unexpected keyword argument '(workers|use_multiprocessing|max_queue_size)": (
        "model.fit(generator, epochs=...)  # workers are set on a PyDataset"
    ),
    r"unexpected keyword argument 'nb_epoch'": "model.fit(x, y, epochs=...)",
    r"KeyError: '(val_)?acc'": 'history.history["accuracy"]',
    r"cannot import name '(adam|rmsprop|sgd)(_v2)?'|attribute '(adam|rmsprop|sgd)'": (
        "keras.optimizers.Adam()  # or RMSprop, SGD"
    ),
}
MESSAGES = {
    r"is incompatible with the layer|Invalid input shape": (
        "The images do not have the shape that the model's `Input` declares. "
        "Print `x_train.shape[1:]` and make the two agree."
    ),
    r"`target` and `output` must have the same|`output` must have rank|`target` must be|"
    r"Argument `output` must|must have the same shape.*target": (
        "The labels do not fit the loss or the last layer. Integer labels need "
        "`sparse_categorical_crossentropy`, one-hot labels need `categorical_crossentropy`, and "
        "the last `Dense` needs one unit for each class."
    ),
    r"outside the valid range": "The last `Dense` layer needs one unit for each class.",
    r"Computed output size would be (negative|zero)|Negative dimension": (
        "The feature map has shrunk below the size of a kernel or pool. "
        "Use `padding='same'`, or pool less."
    ),
    r"Data cardinality is ambiguous": "There are not as many labels as images.",
    r"You must call `compile": "Call `compile` on the model before you train or evaluate it.",
    r"Cannot cast ufunc 'divide'": "`/=` cannot change a uint8 array. Write `x = x / 255.0`.",
    r"ellipsis": "A `...` placeholder is still there. Replace it with your own code.",
}


def old_keras_replacement(error: Error) -> str | None:
    """The Keras 3 line to write, if the error comes from a Keras 2 idiom."""
    if error.caused_by is not None:
        return None
    text = f"{error.statement} {error.traceback} {error.kind}: {error.message}".replace("\n", " ")
    return next((line for pattern, line in OLD_KERAS.items() if re.search(pattern, text)), None)


def explain(error: Error, evidence: Evidence) -> str:
    if line := old_keras_replacement(error):
        return f"That is Keras 2. In Keras 3, write `{line.replace('`', '')}`."
    if error.kind == "NameError" and error.missing:
        return _undefined_name(error, error.missing, evidence)
    if error.meant:
        return f"Did you mean `{error.meant}`, in {where(error)}?"
    if error.kind == "ModuleNotFoundError" and error.missing in ("torch", "torchvision"):
        return "Only Keras models are graded. Build and train yours with `keras`."
    if error.kind == "ModuleNotFoundError":
        return f"`{error.missing}` is not installed here. Check its spelling, or do without it."
    if error.kind == "TimeLimit":
        return "The time limit ran out here. Look for a loop that never ends, or do less work."
    if error.kind == "MemoryError":
        return "This needs more memory than the assignment allows. Avoid copies of the whole set."
    if error.kind == "FileNotFoundError":
        return "That file is not here. Only what you handed in, or this run wrote, can be read."
    if error.kind == "NotAllowed":
        return "Use the data set, and any pretrained weights, that the assignment's starter does."
    return next(
        (text for pattern, text in MESSAGES.items() if re.search(pattern, error.message)), ""
    )


def where(error: Error) -> str:
    """The line that failed, which in a long statement is not its first."""
    places = re.findall(r"^code cell (\d+), line (\d+)", error.traceback, re.M)
    cell, line = places[-1] if places else (error.cell, error.line)
    return f"line {line} of code cell {cell}"


def _undefined_name(error: Error, name: str, evidence: Evidence) -> str:
    word = re.escape(name)
    definition = re.compile(
        rf"^[\w ,()]*\b{word}\b[\w ,()]*=(?!=)|\b(def|class|import|as) {word}\b", re.M
    )
    for cell in evidence.cells:
        if cell.number and cell.number > error.cell and definition.search(cell.source):
            return (
                f"`{name}` is only defined later, in code cell {cell.number}. The notebook is run "
                "once from top to bottom, so move that cell up."
            )
    if error.meant:
        return f"`{name}` is not defined. Did you mean `{error.meant}`, in {where(error)}?"
    return (
        f"`{name}` is not defined by any earlier cell. It may be misspelt, or come from a cell "
        "that you deleted. Restart and run all cells to see what the grader sees."
    )
