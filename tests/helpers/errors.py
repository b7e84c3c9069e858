"""Keras notebooks with one fault each. `# FAULT` marks the line that a student has to change."""

from tests.helpers.snippets import TF_DATA

TRAIN = "model = build()\nhistory = model.fit({}, verbose=0)"
IN_A_HELPER = [
    "import matplotlib.pyplot as plt\nplt.gca().imshw(x[0])",
    """
    def augment(image):
        if np.random.rand() < 0.5:
            image = image.flip(axis=1)  # FAULT
        return image

    class Batches(keras.utils.PyDataset):
        def __len__(self):
            return 4
        def __getitem__(self, at):
            return np.stack([augment(image) for image in x[:32]]), y[:32]
    """,
    "print('Images: ' + len(x))",
    TRAIN.format("Batches()"),
    "print(history.history)",
    "Batches()[0]",
]
BEFORE_TRAINING = {
    "helper": IN_A_HELPER,
    "map": [
        TF_DATA,
        "def crop(image, label):\n    return tf.image.random_crop(image), label  # FAULT",
        TRAIN.format("plain.map(crop).batch(32)"),
    ],
    "layer": [
        "class Flat(L.Layer):\n    def call(self, v):\n        return v.reshap(3)  # FAULT",
        "model = build(Flat())\nmodel.fit(x, y)",
    ],
    "syntax": ["model = build()\nmodel.fit(x, y,\n    epochs=2  # FAULT\n    verbose=2)"],
    "package": ["import my_tools  # FAULT", TRAIN.format("my_tools.scale(x), y")],
}
DURING_TRAINING = {
    "callback": [
        """
        class Log(keras.callbacks.Callback):
            def on_epoch_end(self, epoch, logs=None):
                print(logs["score"])  # FAULT
        """,
        TRAIN.format("x[:64], y[:64], epochs=8, callbacks=[Log()]"),
    ],
    "generator": [
        """
        def batches():
            for step in range(100):
                yield x[:32], y[np.arange(32) + 5000 * (step > 8)]  # FAULT
        """,
        TRAIN.format("batches(), steps_per_epoch=20"),
    ],
}
