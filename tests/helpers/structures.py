"""What the checks on a network's structure must say of the same networks in either framework."""

from cnngrader.records.evidence import Evidence, Examination, Model
from tests.grading.records import criteria, rubric

# Worked out by hand: parameters, shortcuts by addition and by concatenation, and receptive field.
FACTS = {
    "lenet": (456 + 2416 + 4010, 0, 0, 14),
    "residual": (224 + 16 + 2 * 584 + 1168 + 2320 + 144 + 170, 2, 0, 13),
    "around-the-image": (84 + 40, 1, 0, 3),
    "u-net": (112 + 296 + 132 + 146, 0, 1, 10),
    "dilated": (112 + 148 + 50, 0, 0, 15),
    "gated": (112 + 148 + 148 + 50, 0, 0, 5),
    "inception": (16 + 112 + 90, 0, 0, 3),
}
LENET = """layers = [
    { kind = "conv", filters = 6, kernel = 5, padding = "valid" }, { kind = "relu" },
    { kind = "max-pool", size = 2, strides = 2 },
    { kind = "conv", filters = 16, kernel = 5 }, { kind = "relu" }, { kind = "max-pool" },
    { kind = "flatten" }, { kind = "dense", units = 10 }, { kind = "softmax" },
]"""
# A change to that sequence, then what is expected and found where the network first differs.
OTHER_SEQUENCES = [
    ("filters = 16", "filters = 12", "conv (filters 12, kernel 5 x 5)", "conv (filters 16, kernel"),
    ('"valid"', '"same"', "padding same", "padding valid"),
    ('"max-pool" }', '"average-pool" }', "average-pool", "max-pool"),
    ('"relu" }, { kind = "max', '"tanh" }, { kind = "max', "tanh", "relu"),
    ('{ kind = "flatten" }', '{ kind = "dropout" }', "dropout", "dense"),
    (', { kind = "max-pool" }', "", "dense (units 10)", "max-pool"),
]


def judged(folder, network, row):
    model = Model(cell=1, examination=Examination(network=network))
    evidence = Evidence(mode="full", confined=True, wanted={}, models=[model])
    return criteria(evidence, rubric(folder, row, top=""))[row.partition(" ")[0]]


def assert_facts(folder, name, network):
    """Each bound is met at the true figure, and missed one step past it."""
    count, added, joined, field = FACTS[name]

    def statuses(row, *bounds):
        return [judged(folder, network, row.format(bound)).status for bound in bounds]

    assert statuses("parameters at_most = {}", count, count - 1) == ["passed", "failed"]
    assert statuses("receptive-field at_least = {}", field, field + 1) == ["passed", "failed"]
    for join, number in {"addition": added, "concatenation": joined}.items():
        found = judged(folder, network, f"shortcuts at_least = 4\njoined_by = '{join}'")
        assert found.score == 2.5 * number, (join, found.message)


def assert_sequences(folder, lenet):
    assert judged(folder, lenet, f"layer-sequence {LENET}").status == "passed"
    for old, new, expected, found in OTHER_SEQUENCES:
        row = judged(folder, lenet, f"layer-sequence {LENET.replace(old, new)}")
        assert row.status == "partial", new
        assert (expected in row.expected, found in row.found) == (True, True), row
