"""What the network, the curves, the matrix and the notebook show, for odd input too."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cnngrader.common.text import abridged
from cnngrader.records.evidence import Cell
from cnngrader.records.exhibits import Exhibits, ModelExhibits
from cnngrader.reports import confusion, curves, notebook
from cnngrader.reports.html import render_html
from cnngrader.reports.network import MAX_ROWS, rows
from cnngrader.reports.prose import prose_html
from cnngrader.reports.wiring import nodes
from tests.helpers.results import drawn, extreme, graded, history, layer, masks, network


def charts(history, **limits):
    return curves.trainings([ModelExhibits(history=history, **limits)])[0][1]


def positions(line):
    return [(float(x), float(y)) for x, y in re.findall(r"([\d.-]+),([\d.-]+)", line.path)]


def markdown_html(*sources):
    cells = [Cell(kind="markdown", source=source) for source in sources]
    return [html for _, html in notebook.cells_html(cells, prose_html)]


def dense(count, **fields):
    return [layer(f"d{n}", "Dense", "dense", [8], 72, **fields) for n in range(count)]


def wired(result):
    return nodes([row.sources for row in rows(result.exhibits.models[0].network)])


def test_a_shortcut_goes_straight_past_the_layers_that_it_skips():
    _, _, start, norm, second, add, *rest = wired(graded())
    assert [each.lane for each in (start, norm, second, add)] == [0, 1, 1, 0]
    assert ("M0 0v2", True) in second.wires
    assert (add.shortcuts, add.wires[:2]) == (
        {2},
        [("M0 0Q0 1 0 1", True), ("M1 0Q1 1 0 1", False)],
    )
    assert not any(is_shortcut for each in rest for _, is_shortcut in each.wires)


def test_parallel_branches_have_a_lane_each_and_are_no_shortcuts():
    inception = nodes([[], [0], [0], [2], [0], [0], [1, 3, 4, 5]])
    assert [each.lane for each in inception] == [0, 1, 2, 2, 3, 0, 0]
    assert (len(inception[-1].wires), inception[-1].shortcuts) == (4, set())


def test_a_u_net_steps_out_and_back_in_and_loses_no_skip():
    assert [each.lane for each in wired(masks())] == [0, 0, 1, 2, 3, 4, 3, 2, 1, 0]
    assert render_html(masks()).count(" (shortcut)") == 4


def test_a_pretrained_base_is_one_row_and_parallel_branches_are_not_chained():
    _, _, base, left, right, join, *_ = rows(extreme().exhibits.models[0].network)
    assert (base.name, base.parameters, base.frozen) == ("mobilenetv2", 2_200_000, True)
    assert (left.sources, right.sources, join.sources) == ([2], [2], [2, 3, 4])


def test_a_base_that_is_not_nested_is_folded_with_its_weightless_layers():
    relu = layer("relu", "ReLU", "activation", [8])
    layers = [*dense(2, pretrained="imagenet"), relu, *dense(2, pretrained="imagenet"), *dense(1)]
    assert [row.kind for row in rows(network(*layers))] == ["Input", "Pretrained base", "Dense"]


def test_pytorch_layers_are_described_in_its_own_words():
    layers = [
        layer("0", "Conv2d", "convolution", [8, 8, 4], settings={"filters": 4}),
        layer("1", "BatchNorm2d", "batch-normalization", [8, 8, 4], settings={"momentum": 0.9}),
        layer("net/merge", "Merge", "other", [8, 8, 4], inputs=[0, 1]),
        layer("net/merge", "Merge", "other", [8, 8, 8], inputs=[0, 2]),
        layer("net/operation", "Operation", "other", [16, 16, 8]),
    ]
    details = [text for row in rows(network(*layers), "torch") for text in row.details]
    assert details == [
        "out_channels=4",
        "momentum=0.1",
        "element by element",
        "concatenation",
        "upsampling",
    ]


def test_a_small_nested_model_stays_unfolded():
    assert [row.inside for row in rows(network(*dense(3, inside="block")))[1:]] == ["block"] * 3


def test_a_very_long_network_is_folded_without_losing_a_parameter():
    shown = rows(network(*dense(3000)))
    assert len(shown) <= MAX_ROWS
    assert sum(row.parameters for row in shown) == 3000 * 72
    assert shown[-1].name == "d2999"


def test_odd_shapes_and_inputs_are_drawn():
    shapes = [[], [None, None, 3], [0], [10**15] * 8]
    odd = network(*[layer("a", "Lambda", "other", shape, inputs=[99]) for shape in shapes])
    assert render_html(drawn(network=odd)).count("<b>Lambda</b>") == 4


def test_a_curve_meets_the_target_line_where_it_reaches_the_target():
    [chart] = charts({"accuracy": [0.4, 0.85, 1.0]}, accuracy_target=0.85)
    assert positions(chart.lines[0]) == [(2, 100), (50, 25), (98, 0)]
    assert chart.limits == {"target": (25, "85%")}


def test_models_share_a_scale_unless_their_data_differ():
    short = ModelExhibits(history={"accuracy": [0.8, 0.9], "loss": [0.4, 0.2]})
    long = ModelExhibits(history={"accuracy": [0.1] * 20, "loss": [2.3] * 20})
    other = short.model_copy(update={"classes": ["cat", "dog"]})
    first, second, third = (
        [(chart.x_ticks, chart.y_ticks) for chart in both]
        for _, both in curves.trainings([short, long, other])
    )
    assert first == second
    assert all(ours != theirs for ours, theirs in zip(first, third, strict=True))


def test_a_gradebook_that_kept_one_models_figures_still_shows_them():
    stored = {
        "curves": [{"label": name, "history": {"loss": [1]}} for name in ("first", "last")],
        "confusion": [[1]],
        "augmentation": [{"png": "AAAA"}],
    }
    first, last = Exhibits.model_validate(stored).models
    assert (first.label, first.confusion, last.label, last.confusion) == (
        "first",
        None,
        "last",
        [[1]],
    )
    assert last.augmentations[0].previews[0].png == "AAAA"


def test_nan_breaks_the_line_and_is_named():
    [chart] = charts({"loss": [2, None, 1, 1]})
    assert chart.lines[0].path.count("M") == 2
    assert "first at epoch 2" in chart.notes[0]


def test_a_long_history_is_thinned_but_keeps_its_spike():
    accuracy = history(2500)["accuracy"]
    accuracy[1234] = 0
    points = positions(charts({"accuracy": accuracy})[0].lines[0])
    assert len(points) <= curves.MAX_POINTS + 2
    assert max(y for _, y in points) == 100


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.none() | st.floats(), min_size=1, max_size=20))
def test_any_history_stays_inside_its_chart(values):
    for chart in charts({"accuracy": values, "val_loss": values}):
        assert all(0 <= at <= 100 for point in positions(chart.lines[0]) for at in point)
        assert 2 <= len(chart.y_ticks) <= 8


def test_rows_are_actual_classes_and_an_empty_class_has_no_accuracy():
    result = drawn(classes=["cat", "dog", "owl"], confusion=[[3, 1, 0], [0, 4, 0], [0, 0, 0]])
    [(count, actual, predicted)] = confusion.mix_ups(confusion.rows(result.exhibits.models[0]), 3)
    assert (count, actual.name, predicted.name) == (1, "cat", "dog")
    bars = re.findall(r"<li><span>(\w+)</span><b[^>]*>(\d+%)", render_html(result))
    assert bars == [("cat", "75%"), ("dog", "100%")]


@pytest.mark.parametrize("source", ["if " + "x" * 600, "if x: pass\n" * 2000], ids=["wide", "long"])
def test_enormous_code_is_shown_whole_but_not_highlighted(source):
    assert notebook.code_html(source) == f'<pre class="code">{source.strip()}</pre>'
    assert '<span class="k">if</span>' in notebook.code_html(source[:10])


def test_past_a_notebooks_allowance_cells_are_shown_plain():
    shown = markdown_html(*["**a** " + "b" * 10_000] * 30)
    assert "<strong>a</strong>" in shown[0]
    assert "**a**" in shown[-1]


def test_a_table_cannot_grow_far_beyond_its_source():
    ragged = "|a" * 100 + "\n" + "|-" * 100 + "\n" + "a\n" * 100
    honest, padded = markdown_html("|a|b|\n|-|-|\n|1|2|", ragged)
    assert "<td>2</td>" in honest
    assert len(padded) < 2 * len(ragged)


def test_a_long_output_keeps_its_start_and_end():
    lines = abridged("\n".join(map(str, range(10_000)))).split("\n")
    assert (lines[0], lines[-1], len(lines)) == ("0", "9999", 61)
    assert "left out" in lines[30]


def test_an_image_pasted_into_markdown_is_not_spelt_out():
    [html] = markdown_html(f"**My plot** ![](data:image/png;base64,{'A' * 100_000})")
    assert "<strong>My plot</strong>" in html
    assert "AAA" not in html


def test_epochs_without_validation_are_not_called_nan():
    history = {"loss": [2, 1.5, 1, 0.5], "val_loss": [None, 1.6, None, 0.9]}
    (chart,) = charts(history)
    assert (chart.notes, len(chart.lines[1].dots), chart.lines[1].path.count("M")) == ([], 2, 1)
    history["val_accuracy"] = [None, 0.4, 0.1, 0.6]
    _, chart = charts(history)
    assert chart.notes == ["The validation loss was NaN or infinite, first at epoch 3."]
