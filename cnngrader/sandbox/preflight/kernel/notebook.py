# %%
import numpy as np

print("The kernel prints.")

# %%
answer = np.zeros((4, 4, 1)).size


def conv_output_shape(height, width, channels, filters, kernel_size, strides, padding):
    lost = np.array(kernel_size) - 1 if padding == "valid" else 0
    return (*np.ceil((np.array([height, width]) - lost) / strides).astype(int), filters)
