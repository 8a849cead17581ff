// Parallel coordinates. Plotly's own kind needs WebGL, which a remote desktop may lack. So the lines are an ordinary
// plot, and over it each axis is a narrow subplot of its own, in which a vertical selection sets a filter.
view.part(() => dimensions.map((dimension) => dimension.key), () => {
  if (!axes.length) return;
  const HEIGHT = 380;
  const NARROWEST = 66;
  const shownAxes = dimensions.filter((dimension) => dimension.positionOf);
  const count = shownAxes.length;
  // The labels are left of an axis, so it stands right of the middle of its strip.
  const xOf = (index) => Math.round((1e4 * (index + 0.8)) / count) / 1e4;

  function figure(width) {
    const strip = width / count;
    const scales = shownAxes.map((dimension) => dimensionAxis(dimension, HEIGHT - 50, Math.floor(strip / 9)));
    const pointsOf = (trial) => shownAxes.map((dimension, index) => {
      const position = dimension.positionOf(trial);
      return [xOf(index), position === null ? null : Math.round(1e3 * scales[index].share(position)) / 1e3];
    }).filter(([, y]) => y !== null);
    const traces = groups().map((group) => lines(group, pointsOf, {hoverinfo: "skip", opacity: group.isBold ? 1 : 0.7}));
    const hidden = {range: [0, 1], visible: false, fixedrange: true};
    const layout = {
      xaxis: hidden, yaxis: hidden, plot_bgcolor: "transparent", margin: {t: 34, r: 0, b: 8, l: 0},
      dragmode: "select", selectdirection: "v", selections: [], hovermode: false, annotations: [], shapes: [],
    };
    shownAxes.forEach((dimension, index) => {
      const id = index + 2;
      const name = shortened(dimension.name, Math.floor(strip / 7));
      // A subplot without a point takes no selection.
      traces.push({type: "scatter", mode: "markers", xaxis: `x${id}`, yaxis: `y${id}`, x: [0.5], y: [trials.map(dimension.positionOf).find((one) => one !== null)], opacity: 0});
      layout[`xaxis${id}`] = {...hidden, fixedrange: false, domain: [index / count, (index + 1) / count], anchor: `y${id}`};
      layout[`yaxis${id}`] = {
        ...scales[index].axis, anchor: "free", position: xOf(index), automargin: false, showgrid: false,
        showline: true, linecolor: "#1c2730", ticks: "outside", ticklen: 3, tickfont: {size: 11},
      };
      layout.annotations.push({
        xref: "paper", yref: "paper", x: xOf(index), y: 1, xanchor: "center", yanchor: "bottom", yshift: 6,
        xshift: Math.min(0, 0.2 * strip - textWidth(name) / 2),
        showarrow: false, font: {weight: 600, size: 11}, text: plotText(name),
      });
      const filter = view.filters.get(dimension);
      for (const ends of filter instanceof Set ? [...filter].filter((one) => one !== null).map((one) => [one, one]) : filter ? [filter] : []) {
        const [y0, y1] = ends.map((end, side) => Math.min(1, Math.max(0, (scales[index].share(end) || 0) + (side - 0.5) * 0.02)));
        layout.shapes.push({
          type: "rect", xref: "paper", yref: "paper", xsizemode: "pixel", xanchor: xOf(index), x0: -5, x1: 5, y0, y1,
          fillcolor: "rgba(230, 85, 13, 0.55)", line: {width: 0},
        });
      }
    });
    return {traces, layout};
  }

  function brush(selection) {
    const index = shownAxes.findIndex((_, place) => selection?.range?.[`y${place + 2}`]);
    if (index < 0) return;
    const dimension = shownAxes[index];
    const [low, high] = extent(selection.range[`y${index + 2}`]);
    if (dimension.ticks) {
      const within = dimension.ticks.map(([value]) => value).filter((value) => low <= value && value <= high);
      view.setFilter(dimension, within.length ? new Set(within) : null);
    } else {
      const digits = (end) => Math.min(15, 3 + Math.max(0, Math.ceil(Math.log10(Math.abs(end) / (high - low)))));
      view.setFilter(dimension, [low, high].map((end) => Number(end.toPrecision(digits(end) || 3))));
    }
  }

  const parallel = linkedPlot("Parallel coordinates", HEIGHT, figure, {plotly_selected: brush});
  parallel.style.minWidth = `${NARROWEST * count}px`;
  shownSection("parallel", legend(), element("div", {className: "scroll"}, parallel));
});
