"""Keras 2's idioms, and what to write for each in Keras 3.

The probe runs those that it can with their old meaning, and records their names. Any idiom that
fails all the same is known by its error.
"""

from typing import NamedTuple


class Idiom(NamedTuple):
    instead: str  # `{0}` and so on are the student's own values
    fails_with: str = ""  # a pattern for the failed statement, its traceback and its message


IDIOMS = {
    "lr": Idiom("learning_rate={0}  # in place of lr="),
    "decay": Idiom(
        "learning_rate=keras.optimizers.schedules.InverseTimeDecay({0}, 1, {1})  # for decay="
    ),
    "epsilon": Idiom("epsilon={0}  # in place of None"),
    "optimizer-rate": Idiom("optimizer.learning_rate"),
    "moved": Idiom("from {0} import {1}"),
    "fit_generator": Idiom("model.fit(generator, epochs={0})"),
    "evaluate_generator": Idiom("model.evaluate(generator)"),
    "predict_generator": Idiom("model.predict(generator)"),
    "predict_classes": Idiom("model.predict(images).argmax(axis=1)"),
    "predict_proba": Idiom("model.predict(images)"),
    "workers": Idiom("model.fit(generator)  # without {0}=, which is set on a PyDataset"),
    "steps": Idiom("{0}={1}  # a whole number, as from len(x_train) // batch_size"),
    "next": Idiom("next(generator)"),
    "shape": Idiom("layer.{0}.shape"),
    "save": Idiom('model.save("{0}")'),
    "save_weights": Idiom('model.save_weights("{0}")'),
    "checkpoint": Idiom('ModelCheckpoint("{0}", ...)'),
    "period": Idiom("ModelCheckpoint(...)  # without period="),
    "get_file": Idiom(
        'Path(get_file(..., extract=True)) / "{0}"  # it now returns the folder above'
    ),
    # These are not run.
    "other-archive": Idiom(
        "Path(get_file(..., extract=True)) / folder_name  # it now returns the folder above",
        r"No such file.*\.keras/datasets/",
    ),
    "nb_epoch": Idiom("model.fit(x, y, epochs=...)", r"unexpected keyword argument 'nb_epoch'"),
    "acc": Idiom('history.history["accuracy"]', r"KeyError: '(val_)?acc'"),
    "other-module": Idiom(
        "from keras.layers import ...  # and so on, from keras.layers, .models or .utils",
        r"No module named '(tensorflow\.(python\.)?)?keras\.\w+",
    ),
}
