// One metric's curves for all trials that are shown, or for the selected ones. A mark shows where a trial stopped early.

// The objective first, as trials were compared on it and then on the whole dev set. Then what shows how the training went.
function inOrderOfInterest(metrics) {
  const interest = (name) => (name === data.samples[0] ? -1 : name === data.metric || data.samples.includes(name) ? 0 : /^(train.)?(lm.)?loss$/.test(name) ? 1 : /grad.*norm/.test(name) ? 2 : 3);
  return distinct(metrics).sort((one, other) => interest(one) - interest(other));
}

{
  const MOST_POINTS = 6000;
  const metrics = () => inOrderOfInterest(trials.flatMap((trial) => [...trial.series.keys()]));
  const hasTotals = () => trials.every((trial) => trial.total || !trial.series.size);
  let curves;
  const redraw = ({target}) => {
    target.isChosen = true;
    if (target === metricChoice) logChoice.checked = needsLog(valuesOf(trials));
    curves.unzoom();
    curves.redraw();
  };
  const [metricChoice, xChoice] = [0, 1].map(() => element("select", {onchange: redraw}));
  const logChoice = element("input", {type: "checkbox", onchange: redraw});
  const metric = () => metricChoice.value;

  function offer(choice, labels) {
    const chosen = choice.isChosen && labels.includes(choice.value) ? choice.value : labels[0];
    choice.replaceChildren(...labels.map((value) => element("option", {value, selected: value === chosen}, value)));
  }

  const seriesOf = (trial) => trial.series.get(metric()) ?? [[], []];
  const valuesOf = (among) => among.flatMap((trial) => seriesOf(trial)[1]);
  // A single point makes no line.
  const hasEndMark = (trial) => (trial.isFinal ? seriesOf(trial)[0].length === 1 : seriesOf(trial)[0].length > 0);

  function figure(width) {
    const drawn = groups().filter((group) => !group.isFaint);
    const values = valuesOf(drawn.flatMap((group) => group.trials));
    const isByStep = xChoice.value === "step";
    const xOf = (trial, step) => (isByStep ? step : Math.round((1e4 * step) / trial.total) / 1e4);
    const traces = drawn.flatMap((group) => {
      const stride = group.isBold || group.kind === "diverged" ? 1 : Math.ceil(values.length / MOST_POINTS);
      const pointsOf = (trial) => {
        const [steps, own] = seriesOf(trial);
        return [...steps.keys()].filter((index) => !index || (steps.length - 1 - index) % stride === 0)
          .map((index) => [xOf(trial, steps[index]), own[index], `· ${own[index]} at step ${steps[index]}`]);
      };
      const [diverged, others] = [true, false].map((wanted) => group.trials.filter((trial) => (trial.divergedAt !== null) === wanted));
      const ends = others.filter(hasEndMark)
        .map((trial) => [trial, ...pointsOf(trial).at(-1)]);
      // Where a trial diverged it has no value, so a dotted line crosses the whole plot, on `y2`.
      const breakdowns = diverged.map((trial) => [trial, xOf(trial, trial.divergedAt), 1, `at step ${trial.divergedAt}`]);
      return [
        lines(group, pointsOf),
        ends.length && markers({...group, isBold: false}, ends),
        diverged.length && lines({...group, isBold: false, trials: diverged}, (trial) => [0, 1].map((y) => [xOf(trial, trial.divergedAt), y]),
          {yaxis: "y2", name: "diverged here", line: {color: group.colour, width: 1, dash: "dot"}}),
        diverged.length && markers({...group, isBold: false}, breakdowns, {yaxis: "y2"}),
      ].filter(Boolean);
    });
    const xaxis = isByStep ? {rangemode: "tozero", exponentformat: "none"} : {tickformat: ".0%", range: [0, 1.01]};
    const layout = {
      xaxis: {...xaxis, title: axisTitle(xChoice.value, width), zeroline: false, automargin: true, ticklabelstandoff: 5},
      yaxis: {...numberAxis(logChoice.checked, values), title: axisTitle(metric(), 300)},
      yaxis2: {overlaying: "y", range: [0, 1], visible: false, fixedrange: true},
    };
    return {traces, layout};
  }

  view.part(() => [metrics().sort(), hasTotals()], () => {
    if (!metrics().length) return;
    offer(metricChoice, metrics());
    offer(xChoice, hasTotals() ? ["share of its schedule", "step"] : ["step"]);
    if (!curves) logChoice.checked = needsLog(valuesOf(trials));
    curves = linkedPlot("Learning curves", 380, figure);
    const controls = element("div", {className: "controls"},
      element("label", {}, "Show ", metricChoice), element("label", {}, "by ", xChoice), element("label", {}, logChoice, " log scale"));
    shownSection("curves", controls, legend((trial) => trial.series.size), curves);
  });
}
