"""Keras trains in a fork of a server that has imported it."""

from tests.helpers.sandboxes import job_in, open_sandbox, texts

TRAIN = """import keras, numpy as np
class Batches(keras.utils.PyDataset):
    def __len__(self): return 3
    def __getitem__(self, index): return np.ones((4, 6, 6, 1), "f"), np.ones((4, 1), "f")
model = keras.Sequential([
    keras.Input((6, 6, 1)), keras.layers.Conv2D(1, 3), keras.layers.GlobalMaxPooling2D()
])
model.compile("sgd", "mse")
for processes in True, False:
    model.fit(Batches(workers=2, use_multiprocessing=processes))
model.save("model.keras")"""
FETCH = "import os; print(keras.utils.get_file(origin='file://' + os.path.abspath('model.keras')))"
REGISTERED = """from tensorflow.python.framework import kernels
print({each.device_type for each in kernels.get_registered_kernels_for_op("Const").kernel})"""


def test_keras_trains_with_workers_quietly_and_keeps_its_files_in_scratch():
    with (
        open_sandbox(preload=["cnngrader.confined.keras.framework"]) as sandbox,
        job_in(sandbox, threads=1) as job,
    ):
        execution = sandbox.run_cells([REGISTERED, TRAIN, FETCH], job, None)
    registered, trained, fetched = texts(execution)
    assert execution.halt is None
    assert "XLA_CPU_JIT" in registered  # by the fork server, before any operation
    assert [line[:3] for line in trained.splitlines()] == ["3/3", "3/3"]
    assert fetched.endswith(f"{job.scratch}/home/.keras/datasets/model.keras")
