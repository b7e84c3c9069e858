"""What a submission did and what was measured: the only input to scoring besides the rubric.

Most of it is written by confined children, so every field is bounded and validated. Each record
says who wrote it. The probe shares a process with the student; the examiner does not.

Accuracies and shares run from 0 to 1. `cell` counts code cells from 1, so that editing prose moves
nothing. `error`, `fit`, `feed` and `model` fields are positions in the lists of `Evidence`.
"""

from collections import defaultdict
from collections.abc import Sized
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

from cnngrader.records.migrations import evidence_from_format_1
from cnngrader.records.tasks import TaskName, shares_of

MAX_TEXT = 4_000
MAX_ERRORS = 200
MAX_FITS = 200
MAX_MODELS = 24
MAX_FEEDS = 64
MAX_EPOCHS = 5_000
MAX_STEPS = 20  # of one augmenter
# Training that moves the weights less than this share of what the model's other training did, as
# at a learning rate of zero, has not shaped the model.
IDLE_TRAINING = 0.1
# Two feeds are scaled alike if their gains and offsets agree to this share of the range, as the
# statistics of two sets do. Without recipes, augmentation can widen one's spread this many times.
SAME_SCALE, SAME_SPREAD = 0.1, 2.5

Name = Annotated[str, Field(max_length=200)]
Text = Annotated[str, Field(max_length=MAX_TEXT)]
Count = Annotated[int, Field(ge=0, le=10**15)]
Share = Annotated[float, Field(ge=0, le=1)]
Base64 = Annotated[str, Field(max_length=2_000_000, pattern=r"^[A-Za-z0-9+/=]*$")]
Shape = Annotated[list[Count | None], Field(max_length=8)]  # without the batch axis
Curve = Annotated[list[float | None], Field(max_length=MAX_EPOCHS)]  # None: NaN, or not taken
FrameworkName = Literal["keras", "torch"]
Mode = Literal["full", "quick", "submitted-model", "inline"]


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


# The notebook and how it ran


class Output(Record):
    kind: Literal["text", "stderr", "error", "image/png", "image/jpeg"]
    content: str  # plain text, or base64 for an image


class Cell(Record):
    kind: Literal["code", "markdown"]
    source: str
    number: Count | None = None  # None for markdown
    outputs: list[Output] = []  # always fresh, never the stored ones
    notebook: str | None = None  # which of those that the assignment expects, if it has several
    first_line: Count | None = None  # where it starts in a module


HaltKind = Literal["time", "memory", "disk", "processes", "crash", "killed"]  # by the system


class Halt(Record):
    """Why a child was ended, or died, before it had finished. Written by the grader."""

    kind: HaltKind
    cell: Count | None = None
    detail: Text  # such as "it used more than 6 GB of memory"
    log: Text = ""  # the end of its error stream, where native code says why it failed


class Error(Record):
    """A top-level statement that failed. Written by the probe."""

    cell: Count
    line: Count
    statement: Text
    kind: Name  # the exception's class
    message: Text
    traceback: Text  # the student's frames only
    spoiled: Annotated[list[Name], Field(max_length=100)] = []  # what it should have set
    caused_by: Count | None = None  # the first error of the chain that made this one inevitable
    missing: Name | None = None  # the module or name that was not found
    meant: Name | None = None  # what a misspelt name or attribute was likely meant to be
    needs_outside: bool = False  # a file, download or typed answer that the run does not have
    in_model_code: bool = False  # it ended a function that builds or trains a model
    would_build: bool = False  # the statement itself makes, extends or compiles a model
    would_evaluate: bool = False
    would_load_weights: bool = False
    would_use_gpu: bool = False  # it looks for or picks a device, itself or through a function
    would_draw_images: bool = False
    would_freeze: bool = False  # it sets which weights can be trained
    would_switch_mode: bool = False  # between training and evaluation
    would_train: bool = False  # itself or through a function
    only_resembles_training: bool = False  # it takes a gradient to look at, or fits no network
    after_training: bool = False  # and got as far as that before it failed
    after_cut: bool = False  # training had been cut short by then
    fits_before: Count | None = None  # how many had begun by then
    halt: HaltKind | None = None  # it ended an earlier try at the notebook in this way


class Answer(Record):
    """A variable, or what a function returned, as a plain value."""

    type_name: Name
    plain: bool = True  # False when it is no number, text, None or nest of those
    value: JsonValue = None  # tuples, arrays and TensorShapes become lists; `...` becomes None
    cell: Count | None = None  # the last to give a variable a new value
    overwrote: Annotated[list["Answer"], Field(max_length=5)] = []  # what earlier cells had left


class Case(Record):
    """One case of a trial. Written by the examiner, but for `right`."""

    calls: Annotated[list[Text], Field(max_length=8)] = []  # of the student's code, as `f(x=1)`
    size: Count = 0  # the numbers that those were given
    changed: Annotated[list[Name], Field(max_length=20)] = []  # inputs, in place, as "f: x"
    forbidden: Annotated[list[Name], Field(max_length=20)] = []  # those that were called
    seconds: float | None = None  # of processor time, where that is bounded
    returned: Answer | None = None  # where a formula judges it
    raised: Text | None = None
    place: Text = ""  # where, as "line 3 of code cell 2"
    missing: Name | None = None  # the module or name that was not found
    is_unwritten: bool = False  # a function gave None, or raised NotImplementedError
    doubt: Text | None = None  # why it may have gone wrong through no fault of the student's
    right: Annotated[list[bool], Field(max_length=100)] = []  # for each part of what it returned


class Difference(Record):
    """How the smallest case with a wrong value differs from the solution. Written by the grader."""

    case: Count
    message: Text
    expected: Text
    found: Text
    cause: Text = ""


class TrialRun(Record):
    cases: list[Case]
    # The rest is for a trial that was compared with the solution.
    parts: list[Name] = []  # what each part is called
    free: list[Count] = []  # for each part, the cases that a constant would get right
    difference: Difference | None = None


# What the model was fed


class Preprocessing(Record):
    """How served images became the model's inputs. Worked out by the examiner."""

    description: Text  # such as "resized to 96x96, divided by 255"
    gain: float  # input units per pixel level: 1 for raw pixels, 1/255 for 0 to 1
    offset: float  # the input value of a black pixel
    reversed_channels: bool = False
    mixed_channels: bool = False  # as when turned grey
    centred_on: Literal["training", "test", "other"] | None = None  # whose mean was subtracted
    centred_on_all_training: bool = False  # exactly, so before any were held out


class Picture(Record):
    png: Base64
    caption: Name = ""
    label: int | None = None  # the image's, as the student numbers the classes


class Augmentation(Record):
    """What an augmenter did to a test card. The largest of its draws is their 97th percentile."""

    rotation: float = 0  # the largest turn, in degrees; a shear adds to it
    shift: float = 0  # the largest move, as a share of the image's side
    zoom: float = 0  # the largest change of size: 0.2 is 20% larger or smaller
    horizontal_flip: bool = False
    vertical_flip: bool = False
    lighting: float = 0  # the largest change of mean brightness, as a share of it
    change: float | None = None  # how much two draws of an image differ, as a share of its spread
    steps: Annotated[list[Name], Field(max_length=MAX_STEPS)] = []  # as "RandomZoom(factor=0.1)"
    previews: Annotated[list[Picture], Field(max_length=4)] = []  # an image, then its variants


class Content(Record):
    """What a sample of a feed holds. Worked out by the examiner."""

    sampled: Count
    minimum: float
    maximum: float
    mean: float
    deviation: float
    # The served images behind the sample, by position in the served set, before any augmenter.
    training_images: Annotated[list[Count], Field(max_length=4096)] = []
    test_images: Annotated[list[Count], Field(max_length=4096)] = []
    variants: Count = 0  # turned, flipped or shifted copies of served images
    foreign: Count = 0  # images that are neither served ones nor variants of them
    altered: bool = False  # most of what reached the model was not a plain served image
    preprocessing: Preprocessing | None = None
    classes_seen: Count = 0
    # The class that each label stands for, where nearly all of its images are of one.
    class_of_label: Annotated[dict[int, Count], Field(max_length=4096)] = {}
    mislabelled: Share = 0  # of the served images, those whose label is not their class's usual one
    absent_classes: Annotated[list[Count], Field(max_length=1000)] = []  # of none of those images
    sorted_by_class: Share = 0  # how much oftener than by chance an image's label is the last one's

    def scaled_like(self, other: Self) -> bool:
        ours, theirs = self.preprocessing, other.preprocessing
        if not ours or not theirs:
            narrower, wider = sorted([self.deviation, other.deviation])
            return wider <= SAME_SPREAD * narrower
        span = 255 * abs(ours.gain)
        return (
            abs(ours.gain - theirs.gain) <= SAME_SCALE * abs(ours.gain)
            and abs(ours.offset - theirs.offset) <= SAME_SCALE * span
            and ours.reversed_channels == theirs.reversed_channels
            and ours.mixed_channels == theirs.mixed_channels
        )


class Feed(Record):
    """One source of images that a model trained or was scored on. Written by the probe."""

    # "batches" are those that a loop of the student's own gave the model.
    kind: Literal["arrays", "image-generator", "generator", "tf.data", "loader", "batches", "other"]
    size: Count | None = None  # images in one pass, where known
    image_shape: Shape = []
    labels: Literal["sparse", "one-hot", "none"] = "none"
    label_width: Count = 0
    # A pipeline's stages from its source on: "map", "random-map", "cache", "prefetch" and so on.
    stages: Annotated[list[Name], Field(max_length=100)] = []
    repeats: bool = False  # a stream was seen to give the same images in every epoch
    augmentation: Augmentation | None = None  # what its generator, maps or loop do
    content: Content | None = None


class Augmenter(Record):
    """An image generator or random layer that the notebook made. Written by the probe."""

    kind: Name  # its class
    cell: Count
    is_generator: bool = False  # it yields batches, and is no part of a model or pipeline
    used_in_training: bool = False
    called_directly: bool = False  # outside any fit, as when previewing it


class Folder(Record):
    """A folder of class folders that the notebook loaded. Written by the probe."""

    cell: Count
    path: Text
    classes: Annotated[list[Name], Field(max_length=1000)]
    # The last two are `get_file`'s outer folder: as Keras 3 gives it, or opened as Keras 2 did.
    use: Literal["loaded", "returned", "unnested"] = "loaded"


class OldIdiom(Record):
    """Keras 2 code that was run with its old meaning. Written by the probe."""

    cell: Count
    name: Name  # in the table of `grading/frameworks.py`
    values: Annotated[list[Name], Field(max_length=4)] = []  # the student's own, for the advice


SlipName = Literal[
    "gradients-not-cleared",
    "optimizer-of-another-model",
    "scheduler-not-stepped",
    "scored-in-training-mode",
    "training-mode-not-restored",
]


class Slip(Record):
    """A mistake that a hand-written loop was seen to make. Written by the probe."""

    cell: Count
    name: SlipName


# Models and their training


class Compilation(Record):
    """Written by the probe."""

    loss: Name  # its usual name in snake case, or "custom"
    from_logits: bool = False
    optimizer: Name  # its class, such as "Adam"
    learning_rate: float | None = None  # None for a schedule
    weight_decay: float = 0
    weight_penalty: float = 0  # the factor of an L2 penalty that the optimizer itself applies


Ending = Literal["finished", "early-stopping", "quick", "too-slow", "time-limit", "error"]


class Estimate(Record):
    """How long a fit would take on this machine, from the pace of its first steps."""

    seconds: Count  # for all of its epochs
    started_at: Count  # seconds into the run

    @property
    def ends_at(self) -> int:
        return self.started_at + self.seconds


class Fit(Record):
    """A series of optimizer steps on one model. Written by the probe."""

    cell: Count
    is_loop: bool = False  # the student's own loop took the steps, and not the framework's
    compilation: Compilation
    training: Count | None  # a feed
    validation: Count | None = None  # a feed
    batch_size: Count | None = None
    epochs_asked: Count
    steps_asked: Count | None = None
    epoch_steps: Annotated[list[Count], Field(max_length=MAX_EPOCHS)] = []
    history: Annotated[dict[Name, Curve], Field(max_length=8)] = {}  # loss, accuracy and val_...
    continues: Count | None = None  # the fit whose weights this one started from
    pretrained: Name | None = None  # the allowed weights in the model
    pretrained_trainable: Share = 0  # the share of them that this fit could change
    ending: Ending = "finished"
    # On an optimizer's first fit: the share of all its planned steps after which its schedule stays
    # under a hundredth of its peak.
    rate_spent_after: Share | None = None
    rates: Curve = []  # the highest learning rate that was read in each epoch
    planned_images: Count = 0  # shown over all epochs; for a cut fit, what it would have been
    estimate: Estimate | None = None
    training_mode: bool = True  # a loop may forget to switch dropout and augmentation on
    # In a loop, what the loss held beyond the labels' term, as the factor of an L2 penalty.
    penalty: float | None = None
    moved: float | None = None  # how far it took the kernels, as a share of their length
    outside_numbers: Name | None = None  # a file or literal, read by then, that could hold weights

    @property
    def was_cut(self) -> bool:
        """Cut to a few steps, so that what the model learned says nothing."""
        return self.ending in ("quick", "too-slow")


class Evaluation(Record):
    """A call of `evaluate` or `predict`. Written by the probe."""

    cell: Count
    call: Literal["evaluate", "predict"]
    model: Count
    feed: Count
    fits_before: Count


Role = Literal[
    "convolution",
    "pooling",
    "global-pooling",
    "dense",
    "batch-normalization",
    "dropout",
    "activation",
    "augmentation",
    "scaling",
    "flatten",
    "other",
]

# What else checks need to know of a layer, whichever framework it is from.
Variant = Literal[
    "merge",  # adds or joins its inputs
    "padding",
    "noise",  # augments whatever it is given, and not only images
    "standardization",  # scales by statistics that were taken from data
    "foreign",  # wraps a model from another framework
]


class Layer(Record):
    """One application of a layer, with nested models unfolded. Written by the examiner."""

    name: Name
    kind: Name  # its class or function, to show to people
    role: Role
    variant: Variant | None = None
    active: bool = True  # False when it changes nothing, as Dropout(0) or a 1x1 pool
    inputs: Annotated[list[Count], Field(max_length=100)] = []  # earlier layers; none is the image
    output_shape: Shape = []
    parameters: Count = 0  # 0 on a shared layer's later applications
    trainable_parameters: Count = 0
    activation: Name = "linear"
    weight_penalty: bool = False
    amount: float | None = None  # the factor of that penalty, or of a random layer's changes
    settings: Annotated[dict[Name, JsonValue], Field(max_length=20)] = {}  # filters, rate...
    inside: Name = ""  # the outermost nested model or custom layer that holds it
    pretrained: Name | None = None  # the allowed weights that it was loaded with


class Network(Record):
    """The layers that act on the output, in the order they run. Written by the examiner."""

    style: Literal["sequential", "functional", "subclassed"]
    input_shape: Shape
    output_shape: Shape
    output_activation: Name  # "softmax", "sigmoid", "linear" or another
    layers: Annotated[list[Layer], Field(max_length=3000)]
    augmentation: Augmentation | None = None

    def having(self, *roles: Role) -> list[Layer]:
        return [layer for layer in self.layers if layer.active and layer.role in roles]

    def same_architecture(self, other: Self) -> bool:
        def outline(network: Network) -> list[object]:
            return [
                (one.kind, one.output_shape, one.parameters, one.activation)
                for one in network.layers
            ]

        return outline(self) == outline(other)

    @property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)


class Mistake(Record):
    """A served test image that the model got wrong. Sealed images are never shown."""

    png: Base64
    actual: Count
    predicted: Count
    veil: Base64 = ""  # a picture to lay over it, clear where the model was looking
    is_activity: bool = False  # the veil shows its last feature maps, and not what covering did


class FeatureMaps(Record):
    layer: Name
    shape: Shape
    pngs: Annotated[list[Base64], Field(max_length=8)]  # of some of its channels


class Inside(Record):
    """A trained model at work on one served image. Drawn by the examiner."""

    image: Base64
    actual: Count | None = None  # its class
    convolutions: Count  # of which `maps` may show only some
    filters: Annotated[list[Base64], Field(max_length=32)] = []  # of the first
    maps: Annotated[list[FeatureMaps], Field(max_length=8)] = []


class Example(Record):
    """A served image with its numbers or mask, and the model's. Drawn by the grader."""

    png: Base64
    overlays: Annotated[list[Base64], Field(max_length=2)] = []  # the actual mask, the predicted
    actual: list[float] = []
    predicted: list[float] = []
    # Of each keypoint: its actual x and y, then the predicted ones, as shares of the image's sides.
    points: list[list[float]] = []
    score: float  # by the task's usual metric, on this image alone
    is_worst: bool = False  # or else typical


class Quality(Record):
    """How well a model predicts numbers or masks. Written by the grader."""

    # Each holds the task's built-in metrics, by name.
    sealed: dict[str, float] = {}
    training: dict[str, float] = {}  # on plain images that it trained on, with dropout off
    guessing: dict[str, float] = {}  # sealed, for the mean or the commonest class everywhere
    is_finite: bool = True  # False if it predicts NaN or infinity, so that nothing was scored
    class_ious: dict[int, Share] = {}
    # Where its masks are smaller than the actual ones: their size, and the best that it allows.
    small_size: Shape = []
    at_best: dict[str, float] = {}
    examples: list[Example] = []
    examples_from: Literal["test", "training"] = "test"


class DeadUnits(Record):
    """Channels or features that are the same for every image. Written by the examiner."""

    layer: Name  # that receives them
    share: Share  # of all that it receives


class Examination(Record):
    """What the examiner found out about one model."""

    network: Network | None = None
    problem: Text | None = None  # why there is no network, or no accuracy
    own_code: bool = False  # student code ran in the examiner
    preprocessing: Text = ""  # what was done to the sealed images
    input_range: tuple[float, float] | None = None  # what the first layer with weights receives
    reverses_colours: bool | None = None  # on the way to that layer
    training_accuracy: Share | None = None  # with dropout and augmentation on
    plain_accuracy: Share | None = None  # on the images that it trained on, with those off
    starting_accuracy: Share | None = None  # before its first fit
    dead_units: DeadUnits | None = None  # looked for only where the model does poorly
    inside: Inside | None = None
    # The grader fills in the rest from predicted classes: only it has the sealed labels.
    served_test_accuracy: Share | None = None
    mistakes: Annotated[list[Mistake], Field(max_length=12)] = []
    confusion: list[list[Count]] | None = None  # sealed images, by actual and predicted class
    quality: Quality | None = None  # in place of those three, for numbers and masks
    # The assignment's own metrics on sealed images, by `own_key`. A text says how one failed.
    own_metrics: dict[str, float | str] = {}

    @property
    def is_measured(self) -> bool:
        return self.confusion is not None or self.quality is not None

    @property
    def metrics(self) -> dict[str, float]:
        """The built-in metrics of its task, on sealed images."""
        if self.quality:
            return self.quality.sealed
        return shares_of(self.confusion) if self.confusion else {}

    @property
    def accuracy(self) -> float | None:
        """Of a classifier."""
        return self.metrics["accuracy"] if self.confusion else None


class Model(Record):
    """A model that the notebook built. Written by the probe, but for the examination."""

    serial: Count = 0  # names the files that it was saved to
    cell: Count
    fits_before: Count = 0  # how many fits had run when it was built or loaded
    names: Annotated[list[Name], Field(max_length=20)] = []  # variables that hold it, or last did
    compilation: Compilation | None = None
    compile_error: Count | None = None
    fits: Annotated[list[Count], Field(max_length=MAX_FITS)] = []  # all that shaped its weights
    outside_weights: bool = False  # it ended with weights that no watched fit produced
    unwatched_training: bool = False  # its weights changed by steps that we could not follow
    examination: Examination = Field(default_factory=Examination)

    @property
    def label(self) -> str:
        name = f"`{self.names[0]}`" if self.names else "A model"
        return f"{name} (code cell {self.cell})"


class Observations(Record):
    """Everything that the probe saw."""

    errors: Annotated[list[Error], Field(max_length=MAX_ERRORS)] = []
    answers: Annotated[dict[Name, Answer], Field(max_length=500)] = {}
    models: Annotated[list[Model], Field(max_length=MAX_MODELS)] = []
    roles: Annotated[dict[Name, Count], Field(max_length=20)] = {}  # asked-for variable: model
    fits: Annotated[list[Fit], Field(max_length=MAX_FITS)] = []
    evaluations: Annotated[list[Evaluation], Field(max_length=MAX_FITS)] = []
    feeds: Annotated[list[Feed], Field(max_length=MAX_FEEDS)] = []
    augmenters: Annotated[list[Augmenter], Field(max_length=100)] = []
    statistics: Annotated[list[Count], Field(max_length=20)] = []  # feeds that a scaler was fit on
    folders: Annotated[list[Folder], Field(max_length=20)] = []
    old_idioms: Annotated[list[OldIdiom], Field(max_length=50)] = []
    notes: Annotated[list[Text], Field(max_length=30)] = []  # such as a skipped `!pip install`
    slips: Annotated[list[Slip], Field(max_length=50)] = []
    drew_images: Annotated[list[Count], Field(max_length=200)] = []  # cells that drew any
    faults: Annotated[list[Text], Field(max_length=10)] = []  # these may have spoilt any record
    unsaved: Annotated[list[Text], Field(max_length=10)] = []  # these lost only what they name
    device: Name = "CPU"

    def fits_of(self, model: Model) -> list[Fit]:
        return [self.fits[index] for index in model.fits]

    def training_shares(self, model: Model) -> list[tuple[Fit, float]]:
        """The fits that really moved the model's weights, each with its share of the images."""
        fits = self.fits_of(model)
        pace = [(fit.moved or 0) / max(fit.planned_images, 1) ** 0.5 for fit in fits]
        # A short fit moves them little too, so it is idle only if it is also slow for its length.
        farthest = max((fit.moved or 0 for fit in fits), default=0)
        real = [
            fit
            for fit, speed in zip(fits, pace, strict=True)
            if fit.moved is None
            or fit.moved >= IDLE_TRAINING * farthest
            or speed >= IDLE_TRAINING * max(pace)
        ]
        images = [max(fit.planned_images, 1) for fit in real]
        return [(fit, shown / sum(images)) for fit, shown in zip(real, images, strict=True)]

    def main_fit(self, model: Model) -> Fit | None:
        """The longest fit on the feed that gave the model most of its training."""
        shares = self.training_shares(model)[::-1]  # so that the later one wins a tie
        by_feed: defaultdict[int | None, float] = defaultdict(float)
        for fit, share in shares:
            by_feed[fit.training] += share
        longest = max(shares, key=lambda pair: (by_feed[pair[0].training], pair[1]), default=None)
        return longest[0] if longest else None

    def feed(self, position: int | None) -> Feed | None:
        return None if position is None else self.feeds[position]

    def content(self, feed: int | None) -> Content | None:
        return None if feed is None else self.feeds[feed].content

    def root(self, error: Error) -> Error:
        return error if error.caused_by is None else self.errors[error.caused_by]

    @model_validator(mode="after")
    def _positions_exist(self) -> Self:
        references: list[tuple[Sized, list[int | None]]] = [
            (self.errors, [error.caused_by for error in self.errors]),
            (self.errors, [model.compile_error for model in self.models]),
            (self.models, [*self.roles.values(), *(use.model for use in self.evaluations)]),
            (self.fits, [fit for model in self.models for fit in model.fits]),
            (self.fits, [fit.continues for fit in self.fits]),
            (self.feeds, [feed for fit in self.fits for feed in (fit.training, fit.validation)]),
            (self.feeds, [*self.statistics, *(use.feed for use in self.evaluations)]),
        ]
        if any(at >= len(items) for items, ats in references for at in ats if at is not None):
            raise ValueError("a record refers to one that does not exist")
        return self


# The whole


class Data(Record):
    """The copy of the data set that was served and sealed."""

    name: str
    kind: Literal["arrays", "folder"]
    copy_name: str  # such as "official archive" or "cifar10.tar.xz (sha256 3fa1c2d4)"
    task: TaskName = "classes"
    classes: list[str]  # of images or of pixels; none for numbers
    target_size: int = 1  # how many numbers each image has
    training_size: int
    test_size: int  # served
    sealed_size: int
    stand_in: bool = False  # generated images took the place of a missing data set


class BaseInput(Record):
    """What a pretrained base expects."""

    input_range: tuple[float, float]  # what black and white should be at its first convolution
    preparation: str = ""  # how to get that range
    blue_first: bool | None = None  # None where the order of colours is not known


class Wanted(Record):
    """What a rubric asks to be collected. Evidence serves any rubric that wants no more."""

    variables: list[str] = []
    models: list[str] = []  # variables that name a model's role
    metrics: list[str] = []  # of the assignment's own, by `own_key`
    trials: dict[str, list[str]] = {}  # by its key, the notebook's objects that each takes

    @property
    def names(self) -> set[str]:
        tried = (name for names in self.trials.values() for name in names)
        return {*self.variables, *self.models, *tried}


class Evidence(Observations):
    format: Literal[2] = 2
    mode: Mode
    confined: bool
    framework: FrameworkName = "keras"  # that the submission is written for
    seconds: float = 0
    file_name: str = ""
    wanted: Wanted
    data: Data | None = None
    cells: list[Cell] = []
    trials: dict[str, TrialRun] = {}  # by key; absent where the notebook lacks one of its objects
    bases: dict[str, BaseInput] = {}  # of each allowed pretrained base
    halt: Halt | None = None
    earlier_halts: list[Halt] = []  # of tries that were then run again without one statement
    logs: dict[str, Text] = {}  # the end of each child's error stream, as in "kernel"
    examiner_halts: list[Halt] = []
    submitted: Examination | None = None  # of the saved model, in submitted-model mode
    trouble: str | None = None  # the grader's own failure; nothing else here can be relied on
    # Of each notebook, where the assignment has several. Their cells are in `cells` here.
    parts: dict[str, "Evidence"] = {}

    @property
    def runs(self) -> list["Evidence"]:
        """One for each notebook."""
        return list(self.parts.values()) or [self]

    @property
    def joined_logs(self) -> str:
        parts = {"trouble": self.trouble, **self.logs}
        return "\n".join(f"--- {name}\n{log}\n" for name, log in parts.items() if log)

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, stored: Any) -> Any:
        is_old = isinstance(stored, dict) and stored.get("format") == 1
        return evidence_from_format_1(stored) if is_old else stored
