"""Training is a series of optimizer steps: a hand-written loop is graded as a `fit` is."""

from textwrap import dedent, indent

import pytest

from tests.helpers.collected import Grader
from tests.helpers.entry_points import notebook
from tests.helpers.snippets import GENERATOR, SCALED, START

SET_UP = """
    import tensorflow as tf
    x, x_test = x.astype("float32"), x_test.astype("float32")
    x, x_val, y, y_val = x[:640], x[-128:], y[:640], y[-128:]
    train = tf.data.Dataset.from_tensor_slices((x, y)).shuffle(640).batch(32).prefetch(1)
    val = tf.data.Dataset.from_tensor_slices((x_val, y_val)).batch(64)
    model, optimizer = build(), keras.optimizers.Adam(0.006)
    loss_of = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    EPOCHS = 3
"""
LOSS = "loss_of(labels, model(images, training=True))"
UPDATE = "optimizer.apply_gradients(zip(gradients, model.trainable_weights))"


def step(decorator="", loss=LOSS, update=UPDATE, first="pass"):
    return f"""
    {decorator}
    def step(images, labels):
        {first}
        with tf.GradientTape() as tape:
            loss = {loss}
        gradients = tape.gradient(loss, model.trainable_weights)
        {update}
        return loss

    {decorator}
    def score(images, labels):
        return loss_of(labels, model(images, training=False))
    """


LOOP = """
    losses = []
    for epoch in range(EPOCHS):
        for images, labels in train:
            loss = step(images, labels)
        losses.append(np.mean([score(*batch) for batch in val]))
    assert len(losses) == EPOCHS
"""
TEST = "print(np.mean(np.argmax(model(x_test), axis=1) == y_test.ravel()))"
IN_A_GRAPH = """
    @tf.function
    def epoch(data):
        for images, labels in data:
            step(images, labels)
    for _ in range(EPOCHS):
        epoch(train)
        model.evaluate(val, verbose=0)
"""
ON_BATCH = """
    for _ in range(EPOCHS):
        at = 0
        while at < len(x):
            model.{call}(x[at : at + 32], y[at : at + 32])
            at += 32
        model.test_on_batch(x_val, y_val)
"""
BY_HAND = (
    "-tf.reduce_mean(tf.reduce_sum(tf.one_hot(tf.reshape(labels, [-1]), 10)"
    " * tf.nn.log_softmax(model(images, training=True)), 1))"
)
L2 = " + 2e-4 * tf.add_n([tf.reduce_sum(w * w) for w in model.trainable_weights if w.ndim > 1])"
NESTED = f"@tf.function\ndef inner(images, labels):\n    return {LOSS}"
LIKE_A_FIT = {
    "eager": [step(), LOOP],
    "function": [step("@tf.function"), LOOP],
    "xla": [step("@tf.function(jit_compile=True)"), LOOP],
    "in-a-graph": [step(), IN_A_GRAPH],
    "by-hand": [step("@tf.function", BY_HAND), LOOP],
    "nested": [NESTED, step("@tf.function", "inner(images, labels)"), LOOP],
    "on-batch": [ON_BATCH.format(call="train_on_batch")],
}
NO_DROPOUT = "model = build(dropout=0); EPOCHS = 1"
PENALIZED = "model = build(L.Conv2D(3, 1, kernel_regularizer='l2'), dropout=0); EPOCHS = 1"
SQUARED_ERROR = "tf.reduce_sum((tf.one_hot(labels[:, 0], 10) - model(images, training=True)) ** 2)"
TWO_TERMS = "loss_of(labels, (out := model(images, training=True))) + loss_of(labels[::-1], out)"
ACCUMULATED = """
    optimizer, kept = keras.optimizers.AdamW(0.006, weight_decay=0.01), []
    def step(images, labels):
        with tf.GradientTape() as tape:
            loss = loss_of(labels, model(images, training=True))
        kept.append(tape.gradient(loss, model.trainable_weights))
        if len(kept) % 5 == 0:
            optimizer.apply([sum(each) for each in zip(*kept[-5:])], model.trainable_weights)
"""
REGULARIZED = {
    "mode-forgotten": (0, ["EPOCHS = 1", step("@tf.function", "loss_of(labels, model(images))")]),
    "penalty-forgotten": (0, [PENALIZED, step("@tf.function")]),
    "scaled-plus-constant": (0, [NO_DROPOUT, step("@tf.function", f"8 * {LOSS} + 0.8")]),
    "penalty-added": (1, [PENALIZED, step("@tf.function", f"{LOSS} + sum(model.losses)")]),
    "penalty-by-hand": (1, [NO_DROPOUT, step("@tf.function", LOSS + L2)]),
    "own-loss": (None, [NO_DROPOUT, step("@tf.function", SQUARED_ERROR + L2)]),
    "two-terms": (0, [NO_DROPOUT, step("@tf.function", TWO_TERMS)]),
    "loss-in-a-graph": (1, [NO_DROPOUT, "loss_of = tf.function(loss_of)", step(loss=LOSS + L2)]),
    "accumulated-decay": (1, [NO_DROPOUT, step(), ACCUMULATED]),
    "augmented-in-the-step": (
        1,
        [
            f"{NO_DROPOUT}; flip = keras.Sequential([L.RandomFlip('horizontal')])",
            step("@tf.function", first="images = flip(images, training=True)"),
        ],
    ),
}
FLOW = """
    flow = ImageDataGenerator(horizontal_flip=True).flow(x, y, batch_size=32)
    for _ in range(2):
        for count, (images, labels) in enumerate(flow, 1):
            model.fit(images, labels, verbose=0)
            if count == 8:
                break
"""
FLAT = """
    for at in range(60):
        rows = np.arange(at * 32, at * 32 + 32) % 640
        step(x[rows], y[rows])
"""
EXPERIMENTS = """
    for rate in (0.003, 0.006):
        model = build(rate=rate)
        for _ in range(2):
            for images, labels in train.take(4):
                model.train_on_batch(images, labels)
        model.evaluate(x_test, y_test, verbose=0)
"""
GRADIENTS_ONLY = [step(update="pass"), "for batch in train: step(*batch)"]
UNSEEN = """
    for images, labels in train.repeat():
        with tf.GradientTape() as tape:
            loss = loss_of(labels, model.call(images))
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
"""
OWN_UPDATE = "for w, g in zip(model.trainable_weights, gradients): w.assign_sub(0.05 * g)"
LONG = "EPOCHS = 10**6"
AUGMENTED_FIRST = """
    flip = L.RandomFlip("horizontal")
    for _ in range(2):
        for images, labels in train:
            step(flip(images, training=True), labels)
        guesses = [model.predict(images, verbose=0) for images, _ in val]
        print(np.mean(np.concatenate(guesses).argmax(axis=1) == y_val.ravel()))
"""
OVER_THE_TEST_SET = """
    for _ in range(2):
        for batch in train:
            step(*batch, True)
        for at in range(0, 128, 64):
            step(x_test[at : at + 64], y_test[at : at + 64], {learns})
"""
ONE_STEP_FOR_BOTH = """
    def step(images, labels, learns):
        with tf.GradientTape() as tape:
            loss = loss_of(labels, model(images, training=learns))
        gradients = tape.gradient(loss, model.trainable_weights)
        if learns:
            optimizer.apply(gradients, model.trainable_weights)
"""
IN_MAIN = """
    import matplotlib.pyplot as plt
    def main():
        def batches():
            yield from train
        for rate in (0.006, 0.001):
            optimizer.learning_rate, losses = rate, []
            for _ in range(10**6):
                for batch in batches():
                    loss = step(*batch)
                losses.append(loss + score(x, y))
        plt.plot(range(10**6), losses)
        return model
    final_model = main()
"""
NEVER_REACHED = """
    for at, batch in enumerate(train.repeat(50), 1):
        step(*batch)
        if at % 100 == 0:
            best = model
    final_model = best
"""
OWN_SWITCH = """
    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.body, self.drop, self.out = build(dropout=0), L.Dropout(0.3), L.Dense(10)
        def call(self, x, is_training):
            x = self.out(self.drop(self.body(x), training=is_training))
            return x if is_training else tf.nn.softmax(x)
    teacher, model = model, Net()
"""
TAUGHT = "loss_of(labels, model(images, is_training=True) + teacher(images))"
CHECKPOINTED = """
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(model=model), "kept", 1)
    for at, batch in enumerate(train):
        step(*batch)
        if at == 0:
            manager.save()
    final_model = build()
    tf.train.Checkpoint(model=final_model).restore(manager.latest_checkpoint)
"""
IN_PARTS = """
    body, head = keras.Sequential(model.layers[:-1]), keras.Sequential([L.Dense(10)])
    del model
    with tf.GradientTape() as tape:
        loss = loss_of(y[:32], head(body(x[:32], training=True)))
    weights = body.trainable_weights + head.trainable_weights
    optimizer.apply(tape.gradient(loss, weights), weights)
"""
OTHERS = {
    "augmented-first": [step("@tf.function"), AUGMENTED_FIRST],
    "steps-on-test-images": [ONE_STEP_FOR_BOTH, OVER_THE_TEST_SET.format(learns=True)],
    "idle-gradients": [ONE_STEP_FOR_BOTH, OVER_THE_TEST_SET.format(learns=False)],
    "in-main": [step("@tf.function"), IN_MAIN],
    "never-reached": [step(), NEVER_REACHED],
    "own-switch": [OWN_SWITCH, step(loss=TAUGHT), "for batch in train: step(*batch)"],
    "checkpointed": [step(), CHECKPOINTED],
    "in-parts": [IN_PARTS],
    "flow": [GENERATOR, FLOW],
    "flat": [step("@tf.function"), FLAT],
    "experiments": [EXPERIMENTS],
    "gradients-only": GRADIENTS_ONLY,
    "unseen": [UNSEEN],
    "own-update": ["EPOCHS = 1", step("@tf.function", update=OWN_UPDATE), LOOP],
    "endless": [LONG, step("@tf.function"), LOOP.replace("assert", "reached = True #")],
    "endless-in-a-graph": ["train = train.repeat()", step(), IN_A_GRAPH.replace("model.ev", "#")],
    "many-fits": [
        GENERATOR,
        "model = build(dropout=0, rate=keras.optimizers.schedules.CosineDecay(0.01, 100))",
        "for _ in range(30): model.fit(x, y, verbose=0)",
        "flips = ImageDataGenerator(horizontal_flip=True).flow(x, y)",
        "for _ in range(30): model.fit(flips, verbose=0)",
    ],
    "endless-fits": [LONG, "for _ in range(EPOCHS): model.fit(x, y, verbose=0)"],
}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    folder, start = tmp_path_factory.mktemp("loops"), [START, SCALED, SET_UP]
    cells = {id: [*code, TEST] for id, code in LIKE_A_FIT.items()} | OTHERS
    cells |= {id: [*code, LOOP] for id, (_, code) in REGULARIZED.items()}
    submissions = {id: [*start, *code] for id, code in cells.items()}
    call = "from helper import run\nrun(model, x, y)"
    submissions["helper"] = notebook(folder / "helper" / "work.ipynb", *start, call).parent
    loop = dedent(ON_BATCH.format(call="train_on_batch")).replace("EPOCHS", "10**6")
    helper = "def run(model, x, y):" + indent(loop.replace("x_val, y_val", "x, y"), "    ")
    (folder / "helper" / "helper.py").write_text(helper)
    with Grader(folder, "overfitting-mini", submissions) as grader:
        yield grader


def only_fit(collected):
    assert not collected.evidence.errors, collected.evidence.errors[0].traceback
    (fit,) = collected.evidence.fits
    return fit


@pytest.mark.parametrize("id", LIKE_A_FIT)
def test_a_loop_leaves_the_record_that_a_fit_would(graded, id):
    collected = graded(id)
    fit, evidence = only_fit(collected), collected.evidence
    assert (fit.epoch_steps, fit.epochs_asked, fit.batch_size) == ([20] * 3, 3, 32)
    assert (fit.ending, fit.planned_images) == ("finished", 1920)
    compilation = fit.compilation
    assert (compilation.loss, compilation.from_logits) == ("sparse_categorical_crossentropy", True)
    assert (compilation.optimizer, round(compilation.learning_rate, 6)) == ("Adam", 0.006)
    assert {name: len(curve) for name, curve in fit.history.items()} == dict.fromkeys(
        ["loss", "accuracy", "val_loss", "val_accuracy"], 3
    )
    assert fit.history["loss"][0] > fit.history["loss"][-1]
    training, validation = evidence.content(fit.training), evidence.content(fit.validation)
    assert sorted(training.training_images) == list(range(640))
    assert (training.mislabelled, len(validation.training_images)) == (0, 128)
    assert [bool(evidence.content(use.feed).test_images) for use in evidence.evaluations] == [True]


@pytest.mark.parametrize("id", LIKE_A_FIT)
def test_a_loop_is_measured_and_graded_in_full(graded, id):
    evidence, result = graded(id)
    examination, printed = evidence.models[0].examination, evidence.cells[-1].outputs[0].content
    assert result.status == "graded", result.message
    assert examination.served_test_accuracy == pytest.approx(float(printed), abs=0.003)
    assert examination.training_accuracy > evidence.fits[0].history["accuracy"][0]
    assert graded(id).criteria["regularized"].status == "passed"
    assert [bool(each.history) for each in result.exhibits.models] == [True]
    assert graded(id).findings <= {"underfitting", "overfitting"}


@pytest.mark.parametrize("id", REGULARIZED)
def test_only_the_remedies_that_a_loop_applies_count(graded, id):
    criterion = graded(id, "quick").criteria["regularized"]
    # Beside a loss that we do not know, a penalty can neither be measured nor ruled out.
    expected = {1: "passed", 0: "partial", None: "ungraded"}[REGULARIZED[id][0]]
    assert criterion.status == expected, criterion.message
    assert "augmentation-unused" not in graded(id, "quick").findings


def test_a_loop_that_leaves_dropout_off_is_told_so(graded):
    assert "training-mode-off" in graded("mode-forgotten", "quick").findings
    assert "training-mode-off" not in graded("function", "quick").findings


def test_a_penalty_written_by_hand_is_measured(graded):
    assert only_fit(graded("penalty-by-hand", "quick")).penalty == pytest.approx(2e-4, rel=0.02)


def test_a_fit_on_each_batch_of_a_generator_is_one_augmented_training(graded):
    fit, evidence = only_fit(graded("flow")), graded("flow").evidence
    assert fit.epoch_steps == [8, 8]
    assert evidence.feed(fit.training).augmentation.horizontal_flip
    assert "horizontal_flip=True" in evidence.feed(fit.training).augmentation.steps[0]
    assert graded("flow").result.status == "graded"


def test_with_no_inner_loop_an_epoch_is_a_pass_over_the_images(graded):
    fit = only_fit(graded("flat"))
    assert (fit.epoch_steps, graded("flat").evidence.feed(fit.training).size) == ([20] * 3, 640)


def test_each_of_a_series_of_experiments_is_a_training_of_its_own(graded):
    evidence = graded("experiments", "quick").evidence
    assert [model.fits for model in evidence.models if model.fits] == [[0], [1]]
    assert [fit.validation for fit in evidence.fits] == [None, None]
    assert len(evidence.evaluations) == 2


def test_layers_that_run_before_a_graph_augment_its_steps_and_not_the_validation(graded):
    collected = graded("augmented-first", "quick")
    fit, evidence = only_fit(collected), collected.evidence
    assert evidence.feed(fit.training).augmentation.horizontal_flip
    assert evidence.feed(fit.training).augmentation.steps == ["RandomFlip(mode='horizontal')"]
    assert (evidence.feed(fit.validation).size, evidence.evaluations) == (128, [])
    assert collected.findings == set()


@pytest.mark.parametrize("id", ["steps-on-test-images", "idle-gradients"])
def test_a_second_inner_loop_is_training_if_it_updates_the_weights(graded, id):
    collected = graded(id, "quick")
    assert len(only_fit(collected).epoch_steps) == 2
    assert ("trained-on-test-data" in collected.findings) == (id == "steps-on-test-images")


def test_a_function_that_plots_its_cut_loops_still_returns(graded):
    collected = graded("in-main", "quick")
    assert sum(only_fit(collected).epoch_steps) < 20
    assert "final_model" in collected.evidence.roles


def test_what_a_cut_loop_never_set_is_not_held_against_the_student(graded):
    assert graded("never-reached", "quick").criteria["convolutions"].reason == "quick"


def test_a_model_may_have_its_own_argument_for_training_mode(graded):
    collected = graded("own-switch", "quick")
    assert not only_fit(collected).penalty
    assert collected.criteria["regularized"].status == "passed"
    assert collected.network.output_activation == "linear"


def test_a_checkpoint_from_the_middle_of_an_epoch_keeps_its_training(graded):
    assert graded("checkpointed", "quick").criteria["training-data"].status == "passed"


def test_a_network_in_two_models_goes_to_a_person(graded):
    assert graded("in-parts", "quick").criteria["convolutions"].reason == "review"


def test_gradients_that_are_never_applied_are_no_training(graded):
    collected = graded("gradients-only", "quick")
    assert (collected.evidence.fits, collected.evidence.models[0].unwatched_training) == ([], False)


def test_updates_written_by_hand_are_steps(graded):
    collected = graded("own-update")
    assert only_fit(collected).compilation.optimizer == "Handwritten"
    assert collected.result.status == "graded"


def test_steps_that_we_cannot_follow_are_cut_and_go_to_a_person(graded):
    assert not graded("unseen", "quick").evidence.errors
    assert graded("unseen", "quick").criteria["training-data"].reason == "review"


@pytest.mark.parametrize("id", ["endless", "endless-in-a-graph", "helper"])
def test_quick_mode_ends_a_long_loop_without_an_error(graded, id):
    fit = only_fit(graded(id, "quick"))
    assert fit.ending == "quick"
    assert sum(fit.epoch_steps) < 150


def test_in_quick_mode_the_skipped_rounds_of_a_loop_of_fits_still_count(graded):
    collected = graded("many-fits", "quick")
    assert sum(fit.epochs_asked for fit in collected.evidence.fits) == 60
    assert collected.criteria["regularized"].status == "passed"
    assert "learning-rate-spent" in collected.findings


def test_quick_mode_still_goes_round_a_short_loop_of_epochs(graded):
    fit = only_fit(graded("function", "quick"))
    assert (fit.epoch_steps, fit.planned_images) == ([3, 1, 1], 1920)
    assert fit.validation is not None


@pytest.mark.parametrize("id", ["endless", "endless-in-a-graph", "endless-fits"])
def test_the_time_limit_ends_a_loop_and_the_model_is_graded_as_it_stands(graded, id):
    evidence, result = graded(id, time_limit=12)
    assert (evidence.errors, evidence.halt, evidence.fits[-1].ending) == ([], None, "time-limit")
    assert result.metrics.accuracy is not None
