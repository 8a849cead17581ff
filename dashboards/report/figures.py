"""The report's figures, as Plotly's JSON. A pruned trial's score is never drawn as a final one."""

import html
import math
from collections import defaultdict
from statistics import fmean
from typing import Any

from sweeps.results import Results, TrialResult, TrialState, setting_of, show
from sweeps.results.importances import importances
from sweeps.results.insights import curve, is_number

from ..terminal import number

Figure = dict[str, Any]

_COLOURS = {"completed": "#2a78b5", "pruned": "#a6adb4", "diverged": "#d9902a", "failed": "#c8453c"}
_UNFINISHED, _WINNER, _INFEASIBLE, _FRONT = "#8467b8", "#14854f", "#c9a7a0", "#123f63"
_SCALE = [[0, "#e8f1f8"], [1, "#5aa2d6"]]
_POINTS = 60_000
_MAX_BINS, _MAX_PANELS = 8, 6


def figures(results: Results, axes: list[str]) -> dict[str, list[Figure]]:
    """By section. An empty one is left out of the page."""
    varied = [name for name in axes if len({show(one.point.get(name)) for one in results.trials}) > 1]
    unseeded = [name for name in varied if name != "seed"] or varied
    return {
        "pareto": [_front(results, one.metric) for one in results.objective.also if results.pareto_front],
        "curves": _curves(results),
        "heat": _heat_maps(results, unseeded),
        "parallel": _parallel(results, varied),
        "importance": _importance(results) if len(varied) > 1 else [],
        "timeline": _timeline(results),
    }


def _text(value: Any) -> str:
    """Plotly reads a part of HTML in its labels, links included."""
    text = show(value)
    return html.escape(text if len(text) <= 90 else f"{text[:90]}…", quote=False).replace("%{", "%&#123;")


def _layout(x: str, y: str, **more: Any) -> dict[str, Any]:
    axes = {
        key: {"title": {"text": name}, "automargin": True, **more.pop(key, {})}
        for key, name in (("xaxis", x), ("yaxis", y))
    }
    return {"margin": {"t": 36, "r": 16, "b": 48, "l": 56}, "height": 380, **axes, **more}


def _kind(results: Results, trial: TrialResult) -> tuple[str, str]:
    if trial is results.best:
        return "winner", _WINNER
    if trial.broken:
        return "breaks a requirement", _INFEASIBLE
    return (trial.state, _COLOURS[trial.state]) if trial.state in _COLOURS else ("unfinished", _UNFINISHED)


def _front(results: Results, further: str) -> Figure:
    """The score against one further objective."""
    groups: defaultdict[tuple[str, str], list[tuple[Any, Any, Any]]] = defaultdict(list)
    for trial in reversed(results.trials):
        if trial.state == TrialState.COMPLETED and further in trial.metrics:
            is_marked = trial.is_on_front and trial is not results.best
            kind = ("on the front", _FRONT) if is_marked else _kind(results, trial)
            groups[kind].append((trial.metrics[further], trial.score, _text(trial.name)))
    data = [
        {"name": name, "mode": "markers", **_columns(points)}
        | {"marker": {"color": colour, "size": 12 if colour in (_FRONT, _WINNER) else 7}}
        for (name, colour), points in groups.items()
    ]
    return {"data": data, "layout": _layout(_text(further), _text(results.objective.metric), showlegend=True)}


def _curves(results: Results) -> list[Figure]:
    """One trace for each kind of trial, with gaps between the trials, keeps a thousand of them quick."""
    metric, most = results.objective.metric, min(300, max(20, _POINTS // max(1, len(results.trials))))
    lines: defaultdict[tuple[str, str], list[tuple[Any, Any, Any]]] = defaultdict(list)
    stops = []
    for trial in reversed(results.trials):
        points = [(round(x, 4), float(f"{y:.6g}"), trial.id) for x, y in curve(trial, metric, most)]
        if points:
            lines[_kind(results, trial)] += [*points, (None, None, None)]
            stops += [(*points[-1][:2], _text(trial.name))] * (trial.state == TrialState.PRUNED)
    data = [
        {"name": name, "mode": "lines" if len(points) > 2 * points.count((None, None, None)) else "markers"}
        | {"line": {"color": colour, "width": 3 if name == "winner" else 1.3}, **_columns(points)}
        for (name, colour), points in lines.items()
    ]
    if stops:
        marker = {"symbol": "x-thin", "size": 7, "line": {"width": 1.6, "color": "#5b6670"}}
        data.append({"name": "pruned here", "mode": "markers", "marker": marker, **_columns(stops)})
    layout = _layout(
        "share of its own schedule", _text(metric), xaxis={"tickformat": ".0%", "range": [0, 1.01]}
    )
    return [{"data": data, "layout": layout | {"hovermode": "closest", "height": 440}}] if data else []


def _columns(points: list[tuple[Any, Any, Any]]) -> dict[str, Any]:
    return dict(zip(("x", "y", "text"), map(list, zip(*points, strict=True)), strict=True))


def _bins(trials: list[TrialResult], name: str) -> tuple[list[str], dict[str, int]]:
    """The axis's labels in order, and each trial's place. Many numbers are grouped into ranges."""
    having = [trial for trial in trials if name in trial.point]
    values = list({show(trial.point[name]): trial.point[name] for trial in having}.values())
    is_numeric = all(map(is_number, values))
    values.sort(key=None if is_numeric else show)
    size = math.ceil(len(values) / _MAX_BINS) if is_numeric else 1
    groups = [values[start : start + size] for start in range(0, len(values), size)]
    labels = [_text(group[0]) if size == 1 else f"{group[0]:.3g} to {group[-1]:.3g}" for group in groups]
    places = {show(value): place for place, group in enumerate(groups) for value in group}
    return labels, {trial.id: places[show(trial.point[name])] for trial in having}


def _heat_maps(results: Results, axes: list[str]) -> list[Figure]:
    """The first two axes, in a panel for each value of the third. A cell has its best score."""
    if len(axes) < 2 or not results.best:
        return []
    (x_labels, xs), (y_labels, ys) = (_bins(results.trials, name) for name in axes[:2])
    titles, panels = _bins(results.trials, axes[2]) if len(axes) > 2 else ([], {})
    if len(titles) > _MAX_PANELS:
        titles, panels = [], {}
    cells: defaultdict[tuple[int, int, int], list[TrialResult]] = defaultdict(list)
    for trial in (trial for trial in results.trials if trial.id in xs and trial.id in ys):
        cells[panels.get(trial.id, 0), ys[trial.id], xs[trial.id]].append(trial)
    summaries = {key: _cell(results, trials) for key, trials in cells.items()}
    scores = [score for score, _ in summaries.values() if score is not None] or [0.0]
    made = []
    for panel, title in enumerate(titles or [""]):
        grid = [
            [summaries.get((panel, y, x), (None, "")) for x in range(len(x_labels))]
            for y in range(len(y_labels))
        ]
        heat = {"type": "heatmap", "z": [[score for score, _ in row] for row in grid], "xgap": 3, "ygap": 3}
        heat |= {"zmin": min(scores) - 1e-12, "zmax": max(scores), "colorscale": _SCALE, "showscale": False}
        heat |= {"reversescale": results.objective.mode == "min", "hoverinfo": "skip"}
        notes = [
            {
                "x": x,
                "y": y,
                "text": text,
                "showarrow": False,
                "font": {"size": 12, "color": "#77808a" if score is None else "#10222f"},
            }
            for y, row in enumerate(grid)
            for x, (score, text) in enumerate(row)
            if text
        ]
        layout = _layout(*map(_text, axes[:2]), xaxis=_ticks(x_labels), yaxis=_ticks(y_labels))
        layout |= {"annotations": notes, "height": 130 + 52 * len(y_labels)}
        layout["title"] = {"text": f"{_text(axes[2])} = {title}" if title else "", "font": {"size": 14}}
        made.append(
            {
                "data": [heat | {"x": list(range(len(x_labels))), "y": list(range(len(y_labels)))}],
                "layout": layout,
            }
        )
    return made


def _ticks(labels: list[str]) -> dict[str, Any]:
    places = list(range(len(labels)))
    return {
        "tickvals": places,
        "ticktext": labels,
        "range": [-0.5, len(labels) - 0.5],
        "showgrid": False,
        "zeroline": False,
    }


def _cell(results: Results, trials: list[TrialResult]) -> tuple[float | None, str]:
    """`trials` are in the order of the ranking. Replicates are averaged."""
    first = trials[0]
    if first.broken:
        return None, f"{number(first.score)}<br>cannot win"
    if first.state != TrialState.COMPLETED or first.score is None:
        return None, first.outcome.replace(" at ", "<br>at ")
    alike = [
        one.score or 0
        for one in trials
        if one.state == TrialState.COMPLETED and not one.broken and setting_of(one) == setting_of(first)
    ]
    return fmean(alike), f"<b>{number(fmean(alike))} ★</b>" if first is results.best else number(fmean(alike))


def _parallel(results: Results, axes: list[str]) -> list[Figure]:
    """Plain lines, since Plotly's own kind needs WebGL. Only completed trials reach the score."""
    if not axes or not results.best:
        return []
    scores = [trial.score or 0 for trial in results.trials if trial.state == TrialState.COMPLETED]
    low, span = min(scores), (max(scores) - min(scores)) or 1
    binned = [_bins(results.trials, name) for name in axes]
    notes = [
        (x, _height(y, labels), label)
        for x, (labels, _) in enumerate(binned)
        for y, label in enumerate(labels)
    ]
    notes += [(len(axes), (score - low) / span, number(score)) for score in {low, max(scores)}]
    lines: defaultdict[tuple[str, str], list[tuple[Any, Any, Any]]] = defaultdict(list)
    for trial in reversed(results.trials):
        heights = [
            _height(places[trial.id], labels) if trial.id in places else None for labels, places in binned
        ]
        heights += [((trial.score or 0) - low) / span] * (trial.state == TrialState.COMPLETED)
        lines[_kind(results, trial)] += [
            *((x, y, trial.id) for x, y in enumerate(heights)),
            (None, None, None),
        ]
    data = [
        {
            "name": name,
            "mode": "lines",
            "hoverinfo": "text",
            "opacity": 0.55 if name == TrialState.PRUNED else 0.9,
        }
        | {"line": {"color": colour, "width": 3 if name == "winner" else 1.2}, **_columns(points)}
        for (name, colour), points in lines.items()
    ]
    names = _ticks([*map(_text, axes), _text(results.objective.metric)]) | {
        "showgrid": True,
        "gridcolor": "#5b6670",
    }
    layout = _layout("", "", xaxis=names, yaxis={"visible": False, "range": [-0.06, 1.06]})
    labels = [
        {"x": x, "y": y, "text": text, "showarrow": False, "xanchor": "left", "bgcolor": "#ffffffd0"}
        for x, y, text in notes
    ]
    return [{"data": data, "layout": layout | {"annotations": labels}}]


def _height(place: int, labels: list[str]) -> float:
    return round(place / (len(labels) - 1), 4) if len(labels) > 1 else 0.5


def _importance(results: Results) -> list[Figure]:
    if not (shares := importances(results)):
        return []
    bars = {"type": "bar", "orientation": "h", "x": list(shares.values()), "y": list(map(_text, shares))}
    layout = _layout(
        "importance", "", xaxis={"tickformat": ".0%"}, yaxis={"autorange": "reversed", "type": "category"}
    )
    return [
        {
            "data": [bars | {"marker": {"color": _COLOURS["completed"]}}],
            "layout": layout | {"height": 110 + 34 * len(shares)},
        }
    ]


def _timeline(results: Results) -> list[Figure]:
    spans = [(trial, gang, began, ended) for trial in results.trials for gang, began, ended in trial._spans]
    if not spans:
        return []
    start = min(span[2] for span in spans)
    length = max(span[3] for span in spans) - start
    unit, seconds = ("hours", 3600) if length > 7200 else ("minutes", 60) if length > 180 else ("seconds", 1)
    bars: defaultdict[tuple[str, str], list[tuple[Any, ...]]] = defaultdict(list)
    for trial, gang, began, ended in spans:
        times = (round((began - start) / seconds, 4), round((ended - began) / seconds, 4))
        bars[_kind(results, trial)].append((*times, int(gang), _text(trial.name)))
    data = [
        {"type": "bar", "orientation": "h", "name": name, "hoverinfo": "text"}
        | {"marker": {"color": colour, "line": {"color": "#fff", "width": 1 if len(spans) < 300 else 0}}}
        | dict(zip(("base", "x", "y", "hovertext"), map(list, zip(*rows, strict=True)), strict=True))
        for (name, colour), rows in bars.items()
    ]
    gangs = len({span[1] for span in spans})
    layout = _layout(
        unit, "gang", yaxis={"dtick": max(1, gangs // 12), "autorange": "reversed", "zeroline": False}
    )
    return [{"data": data, "layout": layout | {"barmode": "overlay", "height": min(600, 150 + 36 * gangs)}}]
