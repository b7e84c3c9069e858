# %%
import keras
import numpy as np

model = keras.Sequential(
    [
        keras.Input((4, 4, 1)),
        keras.layers.Conv2D(1, 3, kernel_initializer="zeros", activation="sigmoid"),
        keras.layers.GlobalMaxPooling2D(),
    ]
)
model.compile(keras.optimizers.SGD(1.0), "mse")

# %%
# On a GPU, `fit` compiles this step, and for the sigmoid needs CUDA's libdevice.
model.fit(np.ones((2, 4, 4, 1), "float32"), np.ones((2, 1), "float32"))
weights = model.get_weights()[0]
assert np.allclose(weights, 0.25, atol=0.01), f"one step gave {weights.mean()}, not 0.25"
