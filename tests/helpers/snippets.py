"""Pieces of student notebooks, small enough to train in a second or two."""

START = """
    import keras
    import numpy as np
    from keras import layers as L
    import cnngrader

    (x, y), (x_test, y_test) = cnngrader.datasets.load("patterns")

    def build(*front, shape=(32, 32, 3), classes=10, last=None, dropout=0.1, rate=0.006,
              loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True)):
        model = keras.Sequential([
            keras.Input(shape), *front,
            L.Conv2D(8, 3, strides=2), L.BatchNormalization(momentum=0.8), L.ReLU(),
            L.Conv2D(24, 5, activation="relu"), L.GlobalMaxPooling2D(), L.Dropout(dropout),
            L.Dense(classes, activation=last),
        ])
        model.compile(keras.optimizers.Adam(rate), loss, metrics=["accuracy"])
        return model
"""
SCALED = "x, x_test = x / 255, x_test / 255"
TF_DATA = """
    import tensorflow as tf
    plain = tf.data.Dataset.from_tensor_slices((x.astype("float32"), y))
"""
GENERATOR = "from tensorflow.keras.preprocessing.image import ImageDataGenerator"
