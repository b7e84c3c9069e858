"""A training keeps the memory that its steps free, whatever feeds it."""

import sys

import pytest

from tests.helpers.collected import Grader
from tests.helpers.snippets import SCALED, START

# Of the first convolution's output. A step that keeps no memory faults in several times as many.
PAGES = 64 * 30 * 30 * 32 * 4 // 4096
FAULTS = """
    import resource
    model = build(L.Conv2D(32, 3))
    batches = ((x[:64], y[:64]) for _ in range(99))
    faults = []
    note = lambda batch, logs: faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt)
    noting = keras.callbacks.LambdaCallback(on_train_batch_end=note)
    model.fit(batches, steps_per_epoch=64, callbacks=[noting], shuffle=False, verbose=0)
    print(int(np.median(np.diff(faults[-16:]))))  # by when the heap has stopped growing
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it is glibc's malloc that is tuned")
def test_steps_on_a_generator_do_not_fault_their_pages_in_again(tmp_path):
    with Grader(tmp_path, "overfitting-mini", {"ada": [START, SCALED, FAULTS]}) as graded:
        assert int(graded("ada").evidence.cells[-1].outputs[-1].content) < PAGES
