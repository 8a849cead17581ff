// What all plots share: the colours, the axes' ticks, and a queue that draws the plots on the screen first.

const KINDS = {
  failed: {label: "failed", colour: "#c8453c", symbol: "x", sign: "✕"},
  pruned: {label: "pruned", colour: "#aab2ba", symbol: "circle-open", sign: "○"},
  unfinished: {label: "unfinished", colour: "#8467b8", symbol: "square-open", sign: "□"},
  diverged: {label: "diverged", colour: "#d9820a", symbol: "triangle-up", sign: "▲"},
  infeasible: {label: "breaks a requirement", colour: "#b5658f", symbol: "cross", sign: "✚"},
  completed: {label: "completed", colour: "#2a78b5", symbol: "circle", sign: "●"},
  doubted: {label: "pruned, could still win", colour: "#6b7580", symbol: "diamond-open", sign: "◇"},
  winner: {label: "winner", colour: "#14854f", symbol: "star", sign: "★"},
};
const PALETTE = ["#1f77b4", "#e6550d", "#2ca02c", "#9467bd", "#d62777", "#17a2b8", "#8c564b", "#b5a400", "#1c2730", "#ff9da7"];
const MOST_COMPARED = 20;
const MOST_DRAWN_SINGLY = 150;
const FAINT = "#d5dade";

const kindOf = (trial) => (trial.marks.includes("could still win") ? "doubted" : trial.kind);
const colourAt = (index) => PALETTE[index] ?? `hsl(${Math.round(index * 137.5) % 360}, 60%, 42%)`;
const hasOwnColours = () => view.selected.size > 0 && view.selected.size <= MOST_COMPARED;

// The groups of trials that are drawn alike, in the order of drawing. Each becomes one trace, which keeps a thousand
// trials quick. While some are selected, the other trials that pass the filters are faint.
function groups() {
  const byKind = (among, more) => Object.entries(KINDS)
    .map(([kind, style]) => ({...style, kind, isBold: kind === "winner", trials: among.filter((one) => kindOf(one) === kind), ...more}))
    .filter((group) => group.trials.length);
  if (!view.selected.size) return byKind(view.shown);
  const others = byKind(view.shown.filter((trial) => !view.selected.has(trial)), {colour: FAINT, isFaint: true, isBold: false});
  if (!hasOwnColours()) return [...others, ...byKind([...view.selected.keys()])];
  return [...others, ...[...view.selected].map(([trial, index]) => (
    {...KINDS[kindOf(trial)], kind: kindOf(trial), label: labelOf(trial), colour: colourAt(index), isBold: true, trials: [trial]}))];
}

// In HTML, since Plotly's own takes the plot's width on a phone.
function legend(isDrawn = () => true, ...more) {
  const made = element("div", {className: "legend"});
  view.onChange(() => {
    const drawn = groups().filter((group) => !group.isFaint && group.trials.some(isDrawn))
      .sort((one, other) => one.trials[0].place - other.trials[0].place);
    const labels = apart(drawn.map((group) => group.label), Math.floor(Math.min(innerWidth, 1200) / 8));
    made.replaceChildren(...drawn.map((group, index) => element("span", {title: group.label}, swatch(group.colour, group.sign), labels[index])), ...more);
  });
  return made;
}

// Plotly reads a part of HTML in its labels, links included, and fills in `%{...}`.
const plotText = (text, most = 60) =>
  shortened(text, most).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;").replaceAll("%{", "%&#123;");
const hoverNames = new WeakMap();
// `reading` is what stands at the pointer, by default the trial's score.
function hoverText(trial, reading = trial.scoreText) {
  if (!hoverNames.has(trials)) hoverNames.set(trials, apart(trials.map(labelOf), 90).map((name) => plotText(name, 90)));
  return `${trial.id} ${trial.state} ${reading}<br>${hoverNames.get(trials)[trial.place]}`;
}

// `points` are [trial, x, y], and may end with the reading that the pointer is to show.
function markers(group, points, more = {}) {
  return {
    type: "scatter", mode: "markers", hoverinfo: "text", cliponaxis: false,
    x: points.map((point) => point[1]), y: points.map((point) => point[2]),
    text: points.map(([trial, , , reading]) => hoverText(trial, reading)), customdata: points.map(([trial]) => trial.place),
    marker: {color: group.colour, symbol: group.symbol, size: group.isBold ? 13 : trials.length > 300 ? 5 : 8},
    ...more,
  };
}

// `pointsOf` gives a trial's points, as for `markers` but without the trial. The trials' lines are one trace with gaps.
function lines(group, pointsOf, more = {}) {
  const trace = {type: "scatter", mode: "lines", hoverinfo: "text", x: [], y: [], text: [], customdata: []};
  for (const trial of group.trials) {
    for (const [x, y, reading] of [...pointsOf(trial), [null, null]]) {
      trace.x.push(x);
      trace.y.push(y);
      trace.text.push(hoverText(trial, reading));
      trace.customdata.push(trial.place);
    }
  }
  return {...trace, line: {color: group.colour, width: group.isBold ? 2.5 : 1}, ...more};
}

const extent = (values) => values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);

// Whether a few huge values would flatten the rest on a linear scale.
function needsLog(values) {
  const sorted = Float64Array.from(values).sort();
  return sorted[0] > 0 && sorted.at(-1) > 20 * sorted[sorted.length >> 2];
}

// Plotly would write 0.0001 as 100µ, and the ticks of a log scale as bare digits.
function numberAxis(isLog, values) {
  const [low, high] = extent(values);
  const isExtreme = Math.max(-low, high) >= 1e6 || (isLog ? low : Math.max(-low, high)) < 1e-3;
  return {type: isLog ? "log" : "linear", tickformat: isExtreme ? ".4~e" : "~g", zeroline: false, automargin: true, ticklabelstandoff: 3, ticklabeloverflow: "allow"};
}

// The round numbers of a log scale, from the coarsest set that has at least three within the range.
function logTicks([low, high], format) {
  const decades = Array.from({length: Math.floor(high) - Math.floor(low) + 1}, (_, index) => Math.floor(low) + index);
  const within = (digits) => decades.flatMap((decade) => digits.map((digit) => Number(`${digit}e${decade}`)))
    .filter((value) => low <= Math.log10(value) && Math.log10(value) <= high);
  return [[1], [1, 3], [1, 2, 5], [1, 2, 3, 4, 5, 6, 7, 8, 9]].map(within).find((values) => values.length > 2)
    ?.map((value) => [value, format.endsWith("e") ? value.toExponential().replace("+", "") : String(value)]);
}

// A dimension as a Plotly axis of so many `pixels`, over all trials so that it stays put under a filter. Its ticks are
// true values, less those that would touch. `share` gives a position's place on it, from 0 to 1.
function dimensionAxis(dimension, pixels, longestLabel, isHorizontal) {
  const values = trials.map(dimension.positionOf).filter((value) => value !== null);
  const isLog = dimension.isLog ?? needsLog(values);
  const scaled = isLog ? Math.log10 : Number;
  const [low, high] = extent(values.map(scaled));
  const margin = (high - low || Math.abs(high) || 1) * (dimension.ticks?.length < 4 ? 0.12 : 0.05);
  const range = [low - margin, high + margin];
  const share = (value) => (scaled(value) - range[0]) / (range[1] - range[0]);
  const axis = {...numberAxis(isLog, values), range, nticks: Math.max(5, Math.round(pixels / (isHorizontal ? 60 : 40)))};
  const wanted = dimension.ticks ?? (isLog && logTicks(range, axis.tickformat));
  if (wanted) {
    const short = apart(wanted.map(([, text]) => text), longestLabel);
    const labels = wanted.map(([value, text], index) => [value, Number.isNaN(Number(text)) ? short[index] : text]);
    const spaced = (sizeOf) => labels.reduce((kept, tick) => {
      const last = kept.at(-1);
      return !last || (share(tick[0]) - share(last[0])) * pixels >= (sizeOf(last[1]) + sizeOf(tick[1])) / 2 ? [...kept, tick] : kept;
    }, []);
    // Side by side they need their width. A list's are turned upright before one is left out.
    const [flat, stacked] = [spaced(textWidth), spaced(() => 15)];
    const isTurned = isHorizontal && Boolean(dimension.ticks) && flat.length < stacked.length;
    const ticks = isHorizontal && !isTurned ? flat : stacked;
    Object.assign(axis, {
      tickvals: ticks.map(([value]) => value), ticktext: ticks.map(([, text]) => plotText(text)), tickangle: isTurned ? -90 : 0,
    });
  }
  return {axis, share};
}

const ruler = Object.assign(document.createElement("canvas").getContext("2d"), {font: "12px system-ui, sans-serif"});
const textWidth = (text) => ruler.measureText(text).width + 10;
// Plotly makes an SVG element for each marker and each line, which is too slow for a thousand. So a trace of many
// trials is drawn as one shape, whose markers are plain dots. The trace stays, unseen, to answer the pointer.
function withFewElements({traces, layout}) {
  const shapes = [];
  const converted = traces.map((trace) => {
    if (new Set(trace.customdata).size <= MOST_DRAWN_SINGLY) return trace;
    const [isDots, yref] = [trace.mode === "markers", trace.yaxis ?? "y"];
    const isLog = layout[yref.replace("y", "yaxis")].type === "log";
    const has = (index) => Number.isFinite(trace.y[index]) && (trace.y[index] > 0 || !isLog);
    const path = trace.x.map((x, index) => {
      const point = `${x},${trace.y[index]}`;
      return !has(index) ? "" : isDots ? `M${point}Z` : `${has(index - 1) ? "L" : "M"}${point}`;
    }).join("");
    const line = isDots ? {color: trace.marker.color, width: 4} : {...trace.line, width: trace.line.width > 1 ? trace.line.width : 0.2};
    if (path) shapes.push({type: "path", path, yref, line, opacity: trace.opacity, layer: "between"});
    const isAnswering = trace.hoverinfo !== "skip";
    return {...trace, mode: "lines", line: {width: 0, simplify: false}, connectgaps: true, visible: isAnswering};
  });
  return {traces: converted, layout: {...layout, shapes: [...shapes, ...layout.shapes ?? []]}};
}

const axisTitle = (text, pixels) => ({text: plotText(text, Math.floor(pixels / 8)), standoff: 6});
const isTouched = matchMedia("(pointer: coarse)").matches;
const waitingPlots = new Set();

// By the name of a plot, the range of each axis that the user has zoomed into.
const zooms = new Map();

// The ticks of numbers were chosen for the whole range. In a part of it, they are chosen anew.
function zoomed(axis, range) {
  const hasNumbers = axis.tickformat && axis.tickvals?.every((value, index) => Math.abs(axis.ticktext[index] / value - 1) < 1e-4 || !value);
  const ticks = axis.type === "log" && hasNumbers ? logTicks(range, axis.tickformat) : undefined;
  const finer = {tickvals: ticks?.map(([value]) => value), ticktext: ticks?.map(([, text]) => text), tickmode: ticks ? "array" : "auto", tickangle: "auto"};
  return {...axis, range, autorange: false, ...(hasNumbers && finer)};
}

// A plot of this height. `figure(width)` gives its traces and its layout, and `redraw` asks for that again.
// Under its `name`, it keeps its zoom.
function plot(name, height, figure, events = {}) {
  const made = element("div", {className: "plot", role: "img", ariaLabel: name, style: {height: `${height}px`}});
  let drawnWidth = 0;
  const zoom = (changes) => {
    const ends = (axis) => [0, 1].map((end) => changes[`${axis}.range[${end}]`]);
    const ranges = ["xaxis", "yaxis"].map((axis) => [axis, ends(axis)]).filter(([, range]) => range[0] !== undefined);
    if (!ranges.length) return;
    zooms.set(name, {...zooms.get(name), ...Object.fromEntries(ranges)});
    made.redraw();
  };
  made.unzoom = () => zooms.delete(name) && made.redraw();
  made.draw = () => {
    const isFirst = !drawnWidth;
    if (!(drawnWidth = made.clientWidth)) return;
    const {traces, layout} = withFewElements(figure(drawnWidth));
    for (const [axis, range] of Object.entries(zooms.get(name) ?? {})) layout[axis] = zoomed(layout[axis], range);
    const common = {
      width: drawnWidth, height, showlegend: false, hovermode: "closest", dragmode: isTouched ? false : "zoom",
      margin: {t: 12, r: 20, b: 40, l: 44}, font: {family: "system-ui, sans-serif", size: 12},
    };
    Plotly.react(made, traces, {...common, ...layout}, {displayModeBar: false, showTips: false, showAxisDragHandles: false, doubleClick: false});
    const open = ({points: [point]}) => trials[point.customdata] && openTrial(trials[point.customdata]);
    if (isFirst) Object.entries({plotly_click: open, plotly_relayout: zoom, plotly_doubleclick: made.unzoom, ...events}).forEach(([event, listener]) => made.on(event, listener));
  };
  made.redraw = () => {
    if (!waitingPlots.size) setTimeout(drawWaitingPlots);
    waitingPlots.add(made);
    document.body.ariaBusy = "true";
  };
  new ResizeObserver(() => made.clientWidth && made.clientWidth !== drawnWidth && made.redraw()).observe(made);
  return made;
}

// Draws all that are on the screen, or else one other, and lets the browser paint before it goes on.
function drawWaitingPlots() {
  const EDGE = 50;
  const visible = [...waitingPlots].filter((one) => {
    const {top, bottom} = one.getBoundingClientRect();
    return bottom > EDGE && top < innerHeight - EDGE;
  });
  const now = visible.length ? visible : [...waitingPlots].slice(0, 1);
  now.forEach((one) => waitingPlots.delete(one));
  if (waitingPlots.size) requestAnimationFrame(() => setTimeout(drawWaitingPlots));
  else document.body.ariaBusy = "false";
  now.forEach((one) => one.draw());
}

// A plot that follows the filters and the selection.
function linkedPlot(...described) {
  const made = plot(...described);
  view.onChange(made.redraw);
  return made;
}
