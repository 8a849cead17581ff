// A grid's scores over two axes, with a panel for each value of a third. They are tables, so no labels overlap.
view.part(() => [data.heatAxes, axes.map((axis) => [axis.key, axis.ticks])], () => {
  document.getElementById("heat").hidden = true;
  if (!data.heatAxes.length) return;
  const MOST_PANELS = 8;
  const [first, second, third] = data.heatAxes.map((index) => axes[index]);
  const [down, across] = first.ticks.length >= second.ticks.length ? [first, second] : [second, first];
  const panelAxis = third?.ticks.length <= MOST_PANELS ? third : null;
  const having = (among, axis, value) => among.filter((trial) => axis.positionOf(trial) === value);
  const hasMean = (trial) => trial.isFinal && trial.kind !== "infeasible" && !trial.isDropped;

  // The shade follows a score's place among the others, so that one wild score does not make the rest alike.
  let means;
  const orderedMeans = () => distinct(trials.filter(hasMean).map((trial) => trial.mean)).sort((one, other) => (data.mode === "min" ? other - one : one - other));
  const shade = (mean) => `hsl(207, 62%, ${94 - (32 * (means.indexOf(mean) + 1)) / means.length}%)`;

  function cell([best]) {
    if (!best) return element("td");
    const button = (text) => element("button", {dataset: {trial: best.place}, title: `${best.id} ${labelOf(best)}`}, text);
    if (!hasMean(best)) return element("td", {className: "quiet"}, button(best.isDropped ? "dropped" : best.isFinal ? "cannot win" : best.state));
    return element("td", {className: best.kind, style: {background: shade(best.mean)}}, button(best.meanText + (best.kind === "winner" ? " ★" : "")));
  }

  const label = (text, more) => element("th", {title: text, ...more}, text);
  const shortTicks = (axis, most) => {
    const short = apart(axis.ticks.map(([, text]) => text), most);
    return axis.ticks.map(([value, title], index) => [value, short[index], title]);
  };
  const heatMap = (among, caption) => element("div", {className: "scroll"}, element("table", {},
    caption && element("caption", {title: caption}, caption),
    element("tr", {}, element("th"), label(across.name, {colSpan: across.ticks.length, className: "quiet"})),
    element("tr", {}, label(down.name, {className: "quiet"}), shortTicks(across, 15).map(([, text, title]) => label(text, {title}))),
    shortTicks(down, 15).map(([row, text, title]) => {
      const inRow = having(among, down, row);
      return element("tr", {}, label(text, {title}), across.ticks.map(([column]) => cell(having(inRow, across, column))));
    })));

  const maps = element("div", {className: "heat-maps"});
  shownSection("heat", maps);
  view.onChange(() => {
    means = orderedMeans();
    refill(maps, panelAxis
      ? [...shortTicks(panelAxis, 20), [null, "(not set)"]]
        .map(([value, text]) => [having(view.shown, panelAxis, value), `${shortened(panelAxis.name, 18)} = ${text}`])
        .filter(([among]) => among.length)
        .map((panel) => heatMap(...panel))
      : [heatMap(view.shown)]);
  });
});
