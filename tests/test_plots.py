"""Plots draw what the result says."""

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_rgba

import gallery
import reshuffle as rs
from reshuffle._plots.marks import ACCENT

matplotlib.use("Agg")
PLOTS = gallery.plots()
A, B = np.random.default_rng(0).gamma([[4], [3]], size=(2, 40))
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("name", PLOTS)
def test_each_plot_renders_on_the_given_axes_with_labels_as_typed(name):
    result, kind, options = PLOTS[name]
    ax = plt.subplots()[1]
    assert result.plot(kind, ax, **options) is ax
    ax.figure.canvas.draw()
    assert ax.has_data()
    assert ax.get_title()
    assert not any(
        "$" in text.get_text() and text.get_parse_math()
        for text in [*ax.get_yticklabels(), ax.title, ax.yaxis.label]
    )


def test_the_default_is_the_histogram_with_its_limits_beside_the_qq_plot():
    result = rs.bootstrap(A, rng=1)
    left, right = result.plot()
    assert [line.get_xdata()[0] for line in left.lines if len(line.get_xdata())] == [
        result.estimate,
        *result.confidence_interval,
    ]
    assert right.lines[0].get_ydata().max() == result.bootstrap_distribution.max()


@pytest.mark.parametrize(
    ("statistic", "options", "factor"),
    [
        ("welch_t", {}, 1),
        ("welch_t", {"alternative": "less"}, 1),
        ("mean_ratio", {}, 2),
        ("f", {}, 1),
        ("rank_sum", {"exact": True}, 1),
    ],
)
def test_the_shaded_share_is_the_pvalue(statistic, options, factor):
    result = rs.permutation_test((A, B + 0.5), statistic, rng=1, **options)
    shaded = [
        bar.get_height()
        for bars in result.plot().containers
        for bar in bars
        if bar.get_facecolor() == to_rgba(ACCENT)
    ]
    assert factor * sum(shaded) == pytest.approx(result.pvalue, abs=4e-3)


def test_a_far_observed_value_does_not_squash_the_null():
    ax = PLOTS["far tail"][0].plot()
    assert ax.get_xlim()[1] < 1.3
    assert "observed 2.969" in [text.get_text() for text in ax.texts]


def test_refusals_leave_no_figure():
    for call, message in (
        (lambda: rs.bootstrap(A).plot("violin"), "kind must be one of"),
        (lambda: rs.bootstrap(A, keep_distribution=False).plot(), "keep_distribution=True"),
        (lambda: rs.bootstrap(A).plot(outcome="b"), "no outcome 'b'"),
        (lambda: rs.permutation_test(A[:5]).plot("convergence"), "exact test"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
    assert not plt.get_fignums()
