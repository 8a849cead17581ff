// The score against each setting, and against each further objective. Scores on a sample of the dev rows are plotted apart.
{
  const HEIGHT = 300;
  const ROW = 0.08;
  const isScored = (trial) => trial.score !== null && trial.state !== "failed";
  const SCORELESS = ["failed", "diverged"];
  const isDrawn = (trial) => isScored(trial) || SCORELESS.includes(trial.state);

  // A measure is the objective on the whole dev set, or on one sample. A trial that has no score on it gives null.
  const whole = {name: data.metric, of: (trial) => (isScored(trial) && !trial.isScoreOnSample ? trial.score : null)};
  const samples = () => data.samples.map((name) => ({name, of: (trial) => (isScored(trial) && trial.sample?.[0] === name ? trial.sample[1] : null)}));

  function scoreAxis(drawn, measure = whole) {
    const scores = drawn.flatMap((group) => group.trials).map(measure.of).filter((score) => score !== null);
    return {...numberAxis(needsLog(scores), scores), title: axisTitle(measure.name, HEIGHT - 80), visible: scores.length > 0};
  }

  function bySetting(dimension, measure, width) {
    const drawn = groups();
    const scoreless = SCORELESS.filter((state) => trials.some((trial) => trial.state === state));
    const traces = drawn.flatMap((group) => {
      const having = group.trials.filter((trial) => isDrawn(trial) && dimension.positionOf(trial) !== null);
      const points = (among, yOf) => among.map((trial) => [trial, dimension.positionOf(trial), yOf(trial)]);
      return [
        markers(group, points(having.filter((trial) => measure.of(trial) !== null), measure.of)),
        markers(group, points(having.filter((trial) => !isScored(trial)), (trial) => scoreless.indexOf(trial.state)), {yaxis: "y2"}),
      ].filter((trace) => trace.x.length);
    });
    const hasRows = traces.some((trace) => trace.yaxis);
    const layout = {
      xaxis: {...dimensionAxis(dimension, width - 110, 14, true).axis, title: axisTitle(dimension.name, width - 90), anchor: hasRows ? "y2" : "y"},
      yaxis: {...scoreAxis(drawn, measure), domain: [hasRows ? ROW * scoreless.length + 0.05 : 0, 1]},
      yaxis2: {
        domain: [0, ROW * scoreless.length || ROW], range: [-0.5, scoreless.length - 0.5], fixedrange: true, zeroline: false, automargin: true,
        tickvals: [...scoreless.keys()], ticktext: scoreless,
      },
    };
    return {traces, layout};
  }

  function byObjective(index, width) {
    const drawn = groups().map((group) => ({...group, trials: group.trials.filter((trial) => trial.isFinal && trial.also[index] !== null)}));
    const points = (among) => among.map((trial) => [trial, trial.also[index], trial.score]);
    const all = points(drawn.flatMap((group) => group.trials));
    const front = all.filter(([trial]) => trial.marks.includes("on the Pareto front"));
    const values = all.map((point) => point[1]);
    return {
      traces: [
        markers({}, front, {name: "front", marker: {symbol: "circle-open", size: 20, color: "#1c2730"}}),
        ...drawn.map((group) => markers(group, points(group.trials))),
      ],
      layout: {xaxis: {...numberAxis(needsLog(values), values), title: axisTitle(data.also[index], width - 90)}, yaxis: scoreAxis(drawn)},
    };
  }

  const panels = (plots) => element("div", {className: "panels"}, plots);
  view.part(() => [axes.map((axis) => axis.key), data.samples, trials.some(isDrawn)], () => {
    if (!(axes.length && trials.some(isDrawn))) return;
    shownSection("scores", legend(isDrawn), ...[whole, ...samples()].map((measure) =>
      panels(axes.map((axis) => linkedPlot(`${measure.name} by ${axis.name}`, HEIGHT, (width) => bySetting(axis, measure, width))))));
  });
  view.part(() => [data.also, trials.some((trial) => trial.isFinal)], () => {
    if (!(data.also.length && trials.some((trial) => trial.isFinal))) return;
    const ring = element("span", {}, swatch("#1c2730", "◯"), "on the front");
    shownSection("pareto", legend((trial) => trial.isFinal, ring),
      panels(data.also.map((name, index) => linkedPlot(`${data.metric} against ${name}`, HEIGHT, (width) => byObjective(index, width)))));
  });
}
