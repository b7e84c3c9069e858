"""What students are told that depends on their framework: lines of code, and its error messages.

Checks and findings read it as `work.wording`. Advice that holds no code needs no entry here.
"""

import re
from typing import ClassVar

from cnngrader.records.evidence import Error, Evidence, Fit, OldIdiom


class KerasWording:
    name = "Keras"
    finds_logits = True  # behind a softmax, so a loss that expects them does no harm

    # Terms, for use within a sentence
    fit = "`fit`"
    evaluate = "`evaluate`"
    dense = "`Dense`"
    convolution = "`Conv2D`"
    from_logits = "`from_logits=True`"
    relu = "`activation='relu'`"
    leaky_relu = "`activation='leaky_relu'`"
    batch_normalization = "`layers.BatchNormalization(momentum=0.9)`"
    split = "`x_train, x_val, y_train, y_val = train_test_split(x_train, y_train, test_size=0.1)`"
    download = "`get_file`"
    steps_per_epoch = "`steps_per_epoch`"
    random_layers: ClassVar = {
        "flip": "`RandomFlip('horizontal')`",
        "rotation": "`RandomRotation(0.05)`",
        "zoom": "`RandomZoom(0.1)`",
        "shift": "`RandomTranslation(0.1, 0.1)`",
    }

    # Building
    build = "Build a model with `keras.Sequential` or `keras.Model`, and make sure that code runs."
    add_layer: ClassVar = {
        "batch-normalization": "Add `layers.BatchNormalization()` after each convolution.",
        "pooling": "Add `layers.MaxPooling2D(2)` after a convolution to shrink its feature maps.",
        "dropout": "Add `layers.Dropout(0.3)` before your last `Dense` layer.",
        "scaling": "Start the model with `layers.Rescaling(1 / 255)`.",
    }
    block = "A block is one or more `Conv2D` layers followed by `MaxPooling2D()`."
    normalized_block = (
        "Repeat `Conv2D`, `BatchNormalization()` and `ReLU()`, and pool now and then."
    )
    flattening = "`Flatten()` or `GlobalAveragePooling2D()`"
    pool_more = "pool more before `Flatten`, so that the `Dense` layer has fewer weights"
    input_of = "`keras.Input(shape={shape})`"
    dense_of = "`Dense({units})`"
    activation_of = "`activation='{name}'`"
    training_mode = "In the training step, call `model(images, training=True)`."

    # Loading and scaling images
    pipeline = "a `tf.data` pipeline"
    cache_and_prefetch = (
        "Load with `keras.utils.image_dataset_from_directory`, and give {trainer} "
        "`train_ds.cache().shuffle(100).prefetch(tf.data.AUTOTUNE)`."
    )
    validate = "Keep some images out of training, and pass them as `validation_data`."
    split_folder = "Load both parts with `validation_split={share:g}` and the same `seed`."
    same_split = "With `validation_split` on a folder, give both subsets the same `seed`."
    check_classes = "check `class_names`"
    shuffle = "Shuffle the training images before they are cut into batches, in every epoch."
    scale = "Divide the images by 255, or start the model with `Rescaling(1 / 255)`."
    places_to_scale = "on the arrays, in the generator's `rescale`, or with a `Rescaling` layer"
    standardize = "call `adapt(x_train)` on a `Normalization()` layer and start the model with it"
    old_folder_layout = (
        "In Keras 3, the folder that `get_file` returns holds only {listed}, so on your own "
        "machine your code finds that one class, or none. Here it was run as in Keras 2, and that "
        "costs nothing."
    )

    # Augmenting
    augment = (
        "Put `layers.RandomFlip('horizontal')` and `layers.RandomTranslation(0.1, 0.1)` straight "
        "after the model's `Input`."
    )
    augment_feed: ClassVar = {  # where images already pass through code that can do it
        "generator": (
            "Where your code prepares each image for its batch, mirror it half of the time, with "
            "`image[:, ::-1]`, and shift it by a random few pixels, with `np.pad` and a slice."
        ),
        "image-generator": (
            "Give your training generator `horizontal_flip=True`, `width_shift_range=0.1` and "
            "`height_shift_range=0.1`."
        ),
    }
    use_layers = "Put the layers at the start of the model, or map them over the training data set."
    use_generator = "Pass `generator.flow(x_train, y_train)` to {trainer} in place of the arrays."
    keep_labels = "Have the function that you map return `(augment(images), labels)`."
    preview = "with `training=True` for layers"
    cache_first = "Call `cache()` before the `map` that augments."
    random_map = "`map`"
    reseed = (
        "Augment with Keras' random layers, or give each call of a `stateless_` function a new "
        "seed, as from `tf.random.uniform([2], maxval=2**30, dtype=tf.int32)`."
    )
    brightness_range = (
        "Brightness settings expect pixels from 0 to 255. Apply them before scaling, or set "
        "`value_range`."
    )
    rotation_unit = "`RandomRotation` takes a share of a full turn: 0.05 is 18 degrees."

    # Training and testing
    no_loss = "Your model is never compiled."
    set_loss = "Call `compile` with an optimizer, a loss and `metrics=['accuracy']`."
    train = "Call `fit` on the training images."
    schedule_unit = "A schedule's `decay_steps` counts batches, not epochs"
    drop_schedule = "Take out the callback or schedule that lowers the learning rate."
    update = "Give the optimizer a rate above zero, and the gradients of all the weights."
    weights_persist = "`compile` does not reset weights."
    test = "End with `model.evaluate(x_test, y_test)`."
    save = "After training, call `model.save('model.keras')`"
    model_file = "`.keras` file"
    keep_one_checkpoint = "`save_best_only=True` keeps one checkpoint."

    def use_loss(self, loss: str, *, in_loop: bool) -> str:
        return f"Use `{loss}` as your loop's loss." if in_loop else f"Compile with `loss='{loss}'`."

    def freeze_base(self, *, in_loop: bool) -> str:
        return f"Set `base.trainable = False` before {'your loop' if in_loop else '`compile`'}"

    def falling_rate(self, peak: float) -> str:
        return (
            f"give the optimizer `keras.optimizers.schedules.CosineDecay({peak:.2g}, epochs * "
            "batches)` as its learning rate, where `batches` is the number in one epoch"
        )

    def locate(self, fit: Fit) -> str:
        return f"the {'training loop' if fit.is_loop else self.fit} in code cell {fit.cell}"

    # Errors. Each pattern is for the exception's kind and message, never for the student's code.
    out_of_memory = "ResourceExhaustedError"
    no_data = "has length 0|at least one array|n_samples=0|No images found|contains 0 sam"
    checkpoint_file = r"\.(keras|h5|hdf5)\b(?!/)"
    not_compiled = "You must call `compile"
    explanations: ClassVar = {
        r"is incompatible with the layer|Invalid input shape": (
            "The images do not have the shape that the model's `Input` declares. "
            "Print `x_train.shape[1:]` and make the two agree."
        ),
        r"`target` and `output` must have the same|`output` must have rank|`target` must be|"
        r"Argument `output` must|must have the same shape.*target": (
            "The labels do not fit the loss or the last layer. Integer labels need "
            "`sparse_categorical_crossentropy`, one-hot labels need `categorical_crossentropy`, "
            "and the last `Dense` needs one unit for each class."
        ),
        r"outside the valid range": "The last `Dense` layer needs one unit for each class.",
        r"Computed output size would be (negative|zero)|Negative dimension": (
            "The feature map has shrunk below the size of a kernel or pool. "
            "Use `padding='same'`, or pool less."
        ),
        r"Data cardinality is ambiguous": "There are not as many labels as images.",
        not_compiled: "Call `compile` on the model before you train or evaluate it.",
    }

    def explain(self, error: Error) -> str | None:
        if line := self.line_for_error(error):
            return f"That is Keras 2. In Keras 3, write `{line}`."
        return first_match(self.explanations, error)

    def line_for_error(self, error: Error) -> str | None:
        """What to write instead, if the error comes from code for an older version."""
        return first_match(_KERAS_2_ERRORS, error) if error.caused_by is None else None

    def line_for_idiom(self, idiom: OldIdiom) -> str:
        return _KERAS_2_IDIOMS.get(idiom.name, "").format(*idiom.values, "", "").replace("`", "")


# Keras 2 code that the probe runs with its old meaning. `{0}` and `{1}` are the student's values.
_KERAS_2_IDIOMS = {
    "metrics": "{0}=[{1}]  # in a list",
    "lr": "learning_rate={0}  # in place of lr=",
    "decay": (
        "learning_rate=keras.optimizers.schedules.InverseTimeDecay({0}, 1, {1})  # for decay="
    ),
    "epsilon": "epsilon={0}  # in place of None",
    "optimizer-rate": "optimizer.learning_rate",
    "moved": "from {0} import {1}",
    "fit_generator": "model.fit(generator, epochs={0})",
    "evaluate_generator": "model.evaluate(generator)",
    "predict_generator": "model.predict(generator)",
    "predict_classes": "model.predict(images).argmax(axis=1)",
    "predict_proba": "model.predict(images)",
    "workers": "model.fit(generator)  # without {0}=, which is set on a PyDataset",
    "steps": "{0}={1}  # a whole number, as from len(x_train) // batch_size",
    "reset_states": "metric.reset_state()",
    "next": "next(generator)",
    "shape": "layer.{0}.shape",
    "save": 'model.save("{0}")',
    "save_weights": 'model.save_weights("{0}")',
    "checkpoint": 'ModelCheckpoint("{0}", ...)',
    "period": "ModelCheckpoint(...)  # without period=",
    "get_file": 'Path(get_file(..., extract=True)) / "{0}"  # it now returns the folder above',
}
# Keras 2 code that still fails, by its error.
_KERAS_2_ERRORS = {
    r"(?s)No such file.*\.keras/datasets/": (
        "Path(get_file(..., extract=True)) / folder_name  # it now returns the folder above"
    ),
    r"unexpected keyword argument 'nb_epoch'": "model.fit(x, y, epochs=...)",
    r"KeyError: '(val_)?acc'": 'history.history["accuracy"]',
    r"No module named '(tensorflow\.(python\.)?)?keras\.\w+": (
        "from keras.layers import ...  # and so on, from keras.layers, .models or .utils"
    ),
}


class TorchWording(KerasWording):
    name = "PyTorch"
    finds_logits = False

    fit = "your training loop"
    evaluate = "your test loop"
    dense = "`Linear`"
    convolution = "`Conv2d`"
    from_logits = "a loss that takes raw scores, as `CrossEntropyLoss` does"
    relu = "a `ReLU` after it"
    leaky_relu = "`nn.LeakyReLU()`"
    batch_normalization = "`nn.BatchNorm2d(channels)`"
    split = "`train_set, val_set = random_split(train_set, [0.9, 0.1])`"
    random_layers: ClassVar = {
        "flip": "`RandomHorizontalFlip()`",
        "rotation": "`RandomRotation(15)`",
        "zoom": "`RandomAffine(0, scale=(0.9, 1.1))`",
        "shift": "`RandomAffine(0, translate=(0.1, 0.1))`",
    }

    build = "Build a model with `nn.Sequential`, or as an instance of your own `nn.Module`."
    add_layer: ClassVar = {
        "batch-normalization": "Add `nn.BatchNorm2d(channels)` after each convolution.",
        "pooling": "Add `nn.MaxPool2d(2)` after a convolution to shrink its feature maps.",
        "dropout": "Add `nn.Dropout(0.3)` before your last `Linear` layer.",
        "scaling": "Start `forward` with `x = x / 255`.",
    }
    block = "A block is one or more `Conv2d` layers followed by `MaxPool2d(2)`."
    normalized_block = "Repeat `Conv2d`, `BatchNorm2d` and `ReLU`, and pool now and then."
    flattening = "`nn.Flatten()`"
    pool_more = "pool more before you flatten, so that the `Linear` layer has fewer weights"
    input_of = "a first layer for images of {shape}"
    dense_of = "`nn.Linear(features, {units})`"
    activation_of = "a `{name}` after it"
    training_mode = "Call `model.train()` at the start of every epoch."
    use_layers = "Add them to the `Compose` of your training set, and to that alone."

    validate = "Keep some images out of training, and score the model on them after each epoch."
    split_folder = "Split it with `random_split`, giving validation a share of {share:g}."
    same_split = "Draw both parts from one `random_split`."
    check_classes = "check `classes`"
    shuffle = "Give your training `DataLoader` `shuffle=True`."
    scale = "Add `transforms.ToTensor()`, or divide the images by 255."
    places_to_scale = "with `ToTensor()`, which divides by 255, or by hand"
    standardize = "give `transforms.Normalize` the mean and deviation of the training images"

    augment = (
        "Give the training set, and that alone, `transforms.RandomHorizontalFlip()` and "
        "`transforms.RandomCrop({side}, padding={padding})`."
    )
    augment_feed: ClassVar = {}
    keep_labels = "Have your data set return `(transform(image), label)`."
    preview = "by calling your transform"
    brightness_range = "Put `ColorJitter` before `Normalize`, and lower its `brightness`."
    rotation_unit = "`RandomRotation` takes degrees, and turns that far either way."

    no_loss = "Your model is never given a loss."
    set_loss = "Train it with `nn.CrossEntropyLoss()` and an optimizer."
    train = "For each batch, call `loss.backward()` and then `optimizer.step()`."
    drop_schedule = "Take out your scheduler, whose settings count calls of `step()`, not epochs."
    update = (
        "Call `optimizer.zero_grad()`, `loss.backward()` and `optimizer.step()` in that order, "
        "with a learning rate above zero."
    )
    weights_persist = "A new optimizer does not reset weights."
    test = "End by scoring the model on the test images, after `model.eval()`."
    save = "After training, call `torch.save(model.state_dict(), 'model.pt')`"
    model_file = "`.pt` file"
    keep_one_checkpoint = "Save each checkpoint over the last."

    def use_loss(self, loss: str, *, in_loop: bool) -> str:
        name = "BCEWithLogitsLoss" if loss.startswith("binary") else "CrossEntropyLoss"
        return f"Use `nn.{name}()` as your loss, on the model's raw scores."

    def freeze_base(self, *, in_loop: bool) -> str:
        return "Call `base.requires_grad_(False)` before your loop"

    def falling_rate(self, peak: float) -> str:
        return (
            f"make `OneCycleLR(optimizer, {peak:.2g}, total_steps=epochs * len(loader))`, and call "
            "its `step()` after every batch"
        )

    out_of_memory = "OutOfMemoryError"
    no_data = "num_samples should be a positive|Couldn't find any class folder|n_samples=0"
    checkpoint_file = r"\.(pth?|ckpt)\b(?!/)"
    explanations: ClassVar = {
        r"mat1 and mat2 shapes cannot be multiplied|is invalid for input of size": (
            "The flattened feature map does not have the size that the first `Linear` expects. "
            "Print `x.shape` just before you flatten."
        ),
        r"expected input.* to have \d+ channels": (
            "PyTorch wants channels first, and each layer's `in_channels` to be the last one's "
            "`out_channels`. For arrays, use `permute(0, 3, 1, 2)`."
        ),
        r"Target \d+ is out of bounds": "The last `Linear` layer needs one output for each class.",
        r"target tensor expected|expected (scalar|target) (d)?type": (
            "`CrossEntropyLoss` wants one class number for each image: `labels.view(-1).long()`."
        ),
    }

    def line_for_error(self, error: Error) -> str | None:
        return None


WORDINGS = {"keras": KerasWording(), "torch": TorchWording()}


def wording_for(evidence: Evidence) -> KerasWording:
    return WORDINGS[evidence.framework]


def first_match(table: dict[str, str], error: Error) -> str | None:
    """The entry whose pattern is first found in "Kind: message"."""
    text = f"{error.kind}: {error.message}"
    return next((entry for pattern, entry in table.items() if re.search(pattern, text)), None)
