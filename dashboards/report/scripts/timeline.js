// When each trial ran, and on which gang.
const allSpans = () => trials.flatMap((trial) => trial.spans);
const gangCount = () => extent([-1, ...allSpans().map(([gang]) => gang)])[1] + 1;
view.part(gangCount, () => {
  const gangs = gangCount();
  if (!gangs) return;
  const height = Math.min(500, 80 + 30 * gangs);

  function figure(width) {
    const length = extent(allSpans().map((span) => span[2]))[1];
    const [unit, seconds] = length > 7200 ? ["hours", 3600] : length > 180 ? ["minutes", 60] : ["seconds", 1];
    // Thick lines are far quicker to draw than bars. Each ends a pixel early, so that neighbours stay apart.
    const pixel = length / width;
    const pointsOf = (trial) => trial.spans.flatMap(([gang, began, ended]) =>
      [[began / seconds, gang], [Math.max(began + pixel / 2, ended - pixel) / seconds, gang], [null, null]]);
    const thickness = (0.7 * (height - 60)) / gangs;
    return {
      traces: groups().map((group) => lines(group, pointsOf, {line: {color: group.colour, width: thickness}})),
      layout: {
        xaxis: {title: axisTitle(unit, width), range: [0, length / seconds || 1], zeroline: false},
        yaxis: {title: axisTitle("gang", 100), range: [gangs - 0.5, -0.5], dtick: Math.ceil(gangs / 12), zeroline: false, fixedrange: true},
      },
    };
  }

  shownSection("timeline", legend((trial) => trial.spans.length), linkedPlot("Timeline", height, figure));
});
