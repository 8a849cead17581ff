"""The report in real Chromium, from its file with no network, on a phone, a tablet and a laptop."""

import contextlib
import re
from pathlib import Path

import pytest

from sweeps import Results, Sweep
from tests.browser import Report, chromium
from tests.support import LOSS, sweep

from . import samples
from .samples import MARKUP

pytestmark = pytest.mark.heavy

LAYOUT_FAULTS = Path(__file__).with_name("layout_faults.js").read_text()


def several(folder):
    samples.grid(folder / "old", params={"model": "base"})
    samples.grid(folder / "new", -0.5, params={"model": "large"})
    return Results.load(folder / "old", folder / "new")


def confirmed(folder):
    def train(trial):
        trial.report({"loss": trial.params["lr"] * 1e5 + trial.params["seed"] % 7 / 100})

    own = Sweep(trainable=train, objective=LOSS, params={"seed": 0}, space={"lr": [1e-5, 2e-5, 3e-5]})
    own.run(folder)
    own.confirm(top=2, seeds=3)
    return Results.load(folder)


SAMPLES = (
    *(samples.search, samples.grid, samples.trade_off, samples.with_markup),
    *(samples.without_a_winner, samples.not_begun, samples.large, samples.on_a_sample, several, confirmed),
)


@pytest.fixture(scope="module")
def made():
    """Each sample's results and its report, once it has been asked for."""
    return {}


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(params=[390, 900, 1280])
def width(request):
    return request.param


@pytest.fixture
def opened(browser, made, width):
    """Opens a sample. No page may raise, or ask for anything."""
    reports = []

    def open(sample, **options):
        if sample not in made:
            results = sample(Path(sample.__name__).absolute())
            folders = [one["dir"] for one in results.to_json()["sweeps"]]
            assert sweep("report", *folders, "-o", "page.html").stdout == "Wrote page.html.\n"
            made[sample] = results, Path("page.html").rename(f"{sample.__name__}.html").absolute()
        reports.append(Report(browser, made[sample][1], width, **options))
        return made[sample][0], reports[-1]

    yield open
    for report in reports:
        with contextlib.closing(report.page):
            assert report.troubles == []


def places(results, condition):
    return {place for place, trial in enumerate(results.trials) if condition(trial)}


def ids(results, condition):
    found = [trial.id for trial in results.trials if condition(trial)]
    assert 0 < len(found) < len(results.trials)
    return found


def first(results, state):
    return next(trial for trial in results.trials if trial.state == state)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.__name__)
def test_numbers_are_whole_plots_use_the_width_and_no_labels_touch(opened, sample):
    results, report = opened(sample)
    assert report.page.evaluate(LAYOUT_FAULTS) == []
    assert not re.search(r"at last|ANOVA|\b0:00|undefined|NaN|null", report.page.inner_text("body"))
    for trial in {
        trial.state: trial for trial in results.trials[49::-1] if not results.details.parts
    }.values():
        report.open(trial)
        assert report.page.evaluate(LAYOUT_FAULTS) == []
        report.page.get_by_role("button", name="Close").click()


def test_filters_by_state_setting_and_text_narrow_the_ranking_and_every_plot(opened):
    results, report = opened(samples.search)

    def check(condition):
        report.settle()
        assert report.column("trial") == ids(results, condition)
        for section in ("#curves", "#scores", "#parallel", "#timeline"):
            assert report.drawn(section)[0] == places(results, condition), section
        assert report.texts("[role=status]") == [f"{len(places(results, condition))} of 60 trials"]

    report.filter("state", "pruned", "diverged")
    check(lambda one: one.state in ("pruned", "diverged"))
    report.filter("batch_size", "128")
    report.type(report.dropdown("lr").get_by_label("from"), "3e-4")
    check(
        lambda one: (
            one.state in ("pruned", "diverged") and one.point["batch_size"] == 128 and one.point["lr"] >= 3e-4
        )
    )
    report.page.keyboard.press("Escape")
    for _ in range(3):
        report.page.locator("#status button").first.click()
    assert len(report.column("trial")) == 60

    report.type(report.page.get_by_role("searchbox"), "  SGD pruned")
    check(lambda one: (one.state, one.point["optimizer"]) == ("pruned", "sgd"))
    report.type(report.page.get_by_role("searchbox"), "ValueError")
    assert report.column("trial") == ids(results, lambda one: one.state == "failed")
    report.type(report.page.get_by_role("searchbox"), "nothing has this")
    report.settle()
    assert report.texts("#ranking tbody td") == ["No trial passes the filters."]
    assert report.drawn("#curves") == [set()]


def test_a_bound_that_is_no_number_is_refused(opened):
    _, report = opened(samples.search)
    bound = report.dropdown("dropout").get_by_label("to", exact=True)
    report.type(bound, "0,2")
    assert bound.evaluate("(input) => input.validationMessage") == "Write a number, such as 0.5 or 2e-5."
    assert len(report.column("trial")) == 60


def test_brushing_the_parallel_coordinates_filters_the_ranking(opened):
    results, report = opened(samples.search)
    report.brush("batch_size", "64", "128")
    assert report.column("trial") == ids(results, lambda one: one.point["batch_size"] >= 64)
    report.brush("lr", "1e-4", "1e-3")
    low, high = map(float, re.fullmatch(r"✕ lr: (\S+) to (\S+)", report.texts("#status button")[1]).groups())
    assert 6e-5 < low < 1e-4 < 1e-3 < high < 1.6e-3
    within = ids(results, lambda one: one.point["batch_size"] >= 64 and low <= one.point["lr"] <= high)
    assert report.column("trial") == within
    assert len(report.plots("#parallel")[0]["layout"]["shapes"]) == 3
    report.page.locator("#status button").first.click()
    assert report.column("trial") == ids(results, lambda one: low <= one.point["lr"] <= high)


def test_a_diverged_trial_shows_where_and_how(opened):
    results, report = opened(samples.search)
    trial = first(results, "diverged")
    assert "loss is nan at step 6" in report.row(trial).inner_text()
    marks = [one for one in report.plots("#curves")[0]["traces"] if one.get("name") == "diverged here"]
    assert {x for x in marks[0]["x"] if x} == {0.1333}

    dialog = report.open(trial)
    assert report.texts("dialog figcaption strong") == ["eval_loss", "loss", "grad_norm"]
    assert report.texts("dialog .annotation-text") == ["diverged at step 6"] * 3
    _, loss, norm = report.plots("dialog")
    assert loss["traces"][0]["x"] == [1, 2, 3, 4, 5]
    assert (norm["traces"][0]["y"], norm["layout"]["yaxis"]["type"]) == ([10**n for n in range(1, 7)], "log")
    assert dialog.locator(".log").inner_text().splitlines()[-2:] == [
        f"step {n} of {trial.id}" for n in (5, 6)
    ]
    assert {f"optimizer{trial.point['optimizer']}", "total45"} <= set(report.texts("dialog tr"))
    report.page.keyboard.press("Escape")
    assert not dialog.is_visible()


def test_a_failed_row_has_its_cause_and_the_failures_have_ids(opened):
    results, report = opened(samples.search)
    trial = first(results, "failed")
    cause = f"rank 0 exited with status 1: ValueError: lion needs 64, not {trial.point['batch_size']}"
    assert cause in report.row(trial).inner_text()
    assert sorted(report.texts("#failures button")) == sorted(ids(results, lambda one: one.error))
    report.page.locator("#failures").get_by_text(trial.id).click()
    assert "Traceback" in report.page.locator("dialog .error").inner_text()


def test_the_answers_of_selected_trials_stand_beside_the_references(opened):
    results, report = opened(samples.with_answers)
    report.select(results.trials[2])
    assert report.page.locator("#answers").is_hidden()
    report.select(*results.trials[:2])
    assert [text[-12:] for text in report.texts("#answers th")] == [
        "prompt",
        "reference",
        *(one.id for one in results.trials[:2]),
    ]
    prompts, references, right, wrong = (report.texts(f"#answers td:nth-child({n})") for n in range(1, 5))
    assert (len(prompts), [f"a{one[1:]}" for one in prompts], right) == (30, references, references)
    assert {(text.startswith(MARKUP), len(text)) for text in wrong} == {(True, 401)}
    assert report.texts("#answers .differs") == wrong
    assert report.page.evaluate(LAYOUT_FAULTS) == []


def test_selected_trials_are_compared_in_colours_of_their_own(opened):
    results, report = opened(samples.grid)
    chosen = [one for one in results.trials if one.point["note"] == "a" and one.point["width"] == 100]

    def colours():
        return {one["customdata"][0]: one["line"]["color"] for one in report.plots("#curves")[0]["traces"]}

    report.select(*chosen)
    before = colours()
    assert (before.keys(), len({*before.values()})) == (places(results, chosen.__contains__), 3)
    assert [row.split("\t") for row in report.page.locator("#comparison tr").all_inner_texts()][1:5] == [
        ["loss", "1.1000", "2.1000", "4.1000"],
        ["state", "completed", "completed", "completed"],
        ["settings that differ"],
        ["lr", "1e-5", "2e-5", "4e-5"],
    ]
    assert "width" not in report.page.inner_text("#comparison")
    marked = {one["marker"]["color"] for one in report.plots("#scores")[0]["traces"]}
    assert {*before.values()} < marked

    report.select(chosen[0])
    assert colours().items() < before.items()
    report.page.get_by_label("Show").select_option("size")
    report.settle()
    assert [one["y"][0] for one in report.plots("#curves")[0]["traces"]] == [51, 26]
    report.page.get_by_role("button", name="2 selected").click()
    report.settle()
    assert (len(report.drawn("#curves")[0]), report.page.is_visible("#comparison")) == (18, False)
    assert report.page.locator("#ranking input:checked").count() == 0


def test_scores_are_at_the_true_values_of_each_axis_with_early_ends_marked(opened):
    results, report = opened(samples.search)
    plots = report.plots("#scores")
    assert [one["layout"]["xaxis"]["type"] for one in plots] == ["log", "log", "linear", "linear"]
    assert plots[1]["layout"]["xaxis"]["ticktext"] == ["16", "32", "64", "128"]
    symbols = {}
    for trace in plots[0]["traces"]:
        for place, x, y in zip(trace["customdata"], trace["x"], trace["y"], strict=True):
            trial = results.trials[place]
            assert x == trial.point["lr"]
            assert trace.get("yaxis") == "y2" if trial.error else y == trial.score
            symbols.setdefault(trial.state, set()).add(trace["marker"]["symbol"])
    assert (symbols["completed"], symbols["diverged"], symbols["failed"]) == (
        {"star", "circle"},
        {"triangle-up"},
        {"x"},
    )
    assert symbols["pruned"] <= {"circle-open", "diamond-open"}
    assert not report.page.is_visible("#heat")


def test_a_large_sweep_has_pages_and_its_points_still_open_their_trials(opened):
    results, report = opened(samples.large)
    report.page.get_by_role("link", name="Last").click()
    assert report.column("trial") == [trial.id for trial in results.trials[200:]]
    plot = report.page.locator("#scores .plot").first
    plot.evaluate("(plot) => plot.scrollIntoView({block: 'center'})")
    dots = plot.locator(".shape-group path")
    x, y = map(float, re.findall(r"M([\d.]+),([\d.]+)", dots.get_attribute("d"))[-1])
    assert dots.get_attribute("d").count("M") == 219
    plot.hover(position={"x": x, "y": y})
    plot.locator(".hovertext").wait_for()
    plot.click(position={"x": x, "y": y})
    assert report.texts("dialog h2") == [f"Trial {results.trials[-1].id}: completed"]


def test_heat_maps_are_over_the_axes_that_matter_most(opened):
    results, report = opened(samples.grid)
    assert report.texts("#heat caption") == ["note = a", "note = b"]
    rows = report.page.locator("#heat table").nth(1).locator("tr").all_inner_texts()
    assert [row.replace("★", "").split() for row in rows] == [
        ["width"],
        ["lr", "100", "200", "300"],
        ["1e-5", "1.1000", "1.2000", "1.3000"],
        ["2e-5", "2.1000", "2.2000", "2.3000"],
        ["4e-5", "4.1000", "4.2000", "4.3000"],
    ]
    report.page.locator("#heat td", has_text="★").click()
    assert report.texts("dialog h2") == [f"Trial {results.best.id}: the winner"]


def test_sorting_by_score_orders_the_pruned_scores_too(opened):
    _, report = opened(samples.search)
    report.sort("lr")
    rates = list(map(float, report.column("lr")))
    assert rates == sorted(rates)
    for is_reversed in (False, True):
        report.sort("eval_loss")
        cells = report.column("eval_loss")
        final, partial = ([one for one in cells if one[:1] == start] for start in "0(")
        assert len(partial) > 5
        expected = [*sorted(final, reverse=is_reversed), *sorted(partial, reverse=is_reversed)]
        assert cells == expected + [""] * (60 - len(expected))


def test_pruned_trials_that_could_still_win_can_be_picked_out(opened):
    results, report = opened(samples.search)
    report.filter("state", "could still win")
    assert report.column("trial") == ids(results, results.could_still_win.__contains__)
    for why in report.column("why it stopped"):
        assert re.fullmatch(r"Stopped at \d+% [^%]* It could still have won: \d+% chance, .* to finish.", why)


def test_scores_on_a_sample_are_drawn_apart_from_those_on_the_whole_set(opened):
    results, report = opened(samples.on_a_sample)

    def ends(plot):
        values = [y for trace in plot["traces"] for y in trace["y"] if y is not None]
        return plot["layout"]["yaxis"]["title"]["text"], round(min(values)), round(max(values))

    on_the_sample = ("loss, sample of 128", -99, -92)
    assert list(map(ends, report.plots("#curves"))) == [on_the_sample]
    assert list(map(ends, report.plots("#scores"))) == [("loss", 1, 5), on_the_sample]
    report.page.locator("#curves select").first.select_option("loss")
    report.settle()
    assert list(map(ends, report.plots("#curves"))) == [("loss", 1, 5)]
    report.select(results.best, results.trials[-1])
    assert report.texts("#comparison tr:nth-of-type(2) td") == ["1.0000", "(~-91.9200)"]


def test_broken_requirements_and_the_pareto_front(opened):
    _, report = opened(samples.trade_off)
    ((front, *_),) = (plot["traces"] for plot in report.plots("#pareto"))
    assert sorted(zip(front["x"], front["y"], strict=True)) == [
        pytest.approx((26, 4.1)),
        pytest.approx((51, 2.1)),
    ]
    assert report.texts("#heat td").count("cannot win") == 3
    report.filter("state", "breaks a requirement")
    assert report.column("lr") == ["1e-5"] * 3
    assert report.column("why it cannot win")[0] == "It cannot win, since it breaks size < 60 (size is 101)."


def test_several_sweeps_in_one_report(opened):
    _, report = opened(several)
    assert " of new ties for the best, with loss 0.6000" in report.texts("h1")[0]
    assert report.column("sweep")[:7] == ["new"] * 6 + ["old"]
    report.filter("sweep", "old")
    assert report.column("model") == ["base"] * 18
    report.page.locator("#ranking tbody button").first.click()
    assert re.search(r"sweep logs .*/old'? [0-9a-f]{12}", report.page.inner_text("dialog"))


def test_after_confirm_the_verdict_is_in_the_answer(opened):
    _, report = opened(confirmed)
    assert "A clear winner: over 3 seeds, lr=1e-5 leads" in report.texts("#answer")[0]
    assert report.texts("#seeds td:first-child") == ["lr=1e-5", "lr=2e-5"]
    assert report.drawn("#scores") == [{0, 1, 2}]


def test_with_no_completed_trial_each_still_says_why(opened):
    results, report = opened(samples.without_a_winner)
    assert report.texts("h1") == ["No trial has completed, so there is no winner"]
    assert report.column("why it stopped") == ["loss is nan at step 1"] * 2 + [
        "rank 0 raised KeyError: 'label'"
    ]
    assert report.drawn("#scores") == [{0, 1, 2}]
    report.select(*results.trials)
    assert "KeyError" in report.open(results.trials[-1]).inner_text()


def test_markup_stays_text_everywhere(opened):
    results, report = opened(samples.with_markup)
    page, name = report.page, MARKUP.replace(".", "")
    assert report.column(name).count("</script><!--<script><img…") == 3
    report.select(*results.trials)
    report.sort(name)
    report.filter(name, MARKUP)
    report.type(page.get_by_role("searchbox"), "<img src=x")
    report.settle()
    assert (len(report.column("trial")), report.texts("#curves select option")[:3]) == (
        3,
        [MARKUP, f"__proto__{MARKUP}", "__proto__"],
    )
    page.locator("#scores .point").last.hover(force=True)
    page.locator("#scores .hovertext").wait_for()
    assert "</script>" in page.locator("#scores .hovertext").text_content()
    dialog = report.open(next(one for one in results.trials if one.error and one.point[name] == MARKUP))
    assert dialog.locator("pre").all_inner_texts() == [f"broken: {MARKUP}\n{MARKUP}", f"log {MARKUP}"]
    assert f"fixed{MARKUP}" in report.texts("dialog tr")
    assert (page.title(), page.locator("img, a[href], a[*|href]").count()) == (
        "Sweep <img src=x onerror=alert(1)>",
        0,
    )


def test_without_scripts_the_answer_and_the_ranking_are_there(browser):
    results = samples.grid("grid")
    page = browser.new_page(java_script_enabled=False)
    page.goto(Sweep().report(results.dir).absolute().as_uri())
    assert ("1.1000" in page.inner_text("h1"), page.locator("#ranking tbody tr").count()) == (True, 18)
