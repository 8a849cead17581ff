// One trial in a dialog: why it stopped, a plot of each metric, its settings and the end of its log.

const dialog = document.getElementById("trial");

function metricPanel(trial, name) {
  const [steps, values] = trial.series.get(name);
  const {colour} = KINDS[trial.kind === "pruned" ? "completed" : trial.kind];
  const figure = (width) => {
    const layout = {
      margin: {t: 20, r: 20, b: 36, l: 40},
      xaxis: {title: axisTitle("step", width), rangemode: "tozero", zeroline: false, exponentformat: "none", automargin: true},
      yaxis: numberAxis(needsLog(values), values),
    };
    if (trial.divergedAt !== null) {
      const at = {x: trial.divergedAt, yref: "paper"};
      layout.xaxis.range = [0, 1.04 * Math.max(1, trial.divergedAt, steps.at(-1))];
      layout.shapes = [{...at, type: "line", x0: at.x, x1: at.x, y0: 0, y1: 1, line: {color: KINDS.failed.colour, dash: "dot", width: 1.5}}];
      layout.annotations = [{...at, y: 1, xanchor: "right", yanchor: "bottom", showarrow: false, text: `diverged at step ${at.x}`, font: {color: KINDS.failed.colour}}];
    }
    const mode = steps.length > 25 ? "lines" : "lines+markers";
    return {traces: [{type: "scatter", mode, name: "", x: steps, y: values, line: {color: colour}, marker: {size: 5}}], layout};
  };
  return element("figure", {}, element("figcaption", {}, element("strong", {}, name), " ", element("span", {className: "word quiet"}, trial.metrics.get(name) ?? "")), plot(`${name} of ${trial.id}`, 190, figure));
}

// On a live page, this gives the controls that steer a trial.
let controlsOf = () => "";

function openTrial(trial) {
  dialog.querySelectorAll(".js-plotly-plot").forEach((old) => Plotly.purge(old));
  dialog.replaceChildren(
    element("header", {}, element("h2", {id: "trial-title"}), element("button", {className: "plain", onclick: () => dialog.close()}, "Close")),
    controlsOf(trial), element("div"));
  showTrial((dialog.trial = trial));
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
  dialog.querySelectorAll("pre").forEach((text) => (text.scrollTop = text.scrollHeight));
}

function showTrial(trial) {
  const heading = (text) => element("h3", {}, text);
  const rows = (pairs) => element("div", {className: "scroll"}, element("table", {}, pairs.map(([name, text]) =>
    element("tr", {}, textCell("th", name), element("td", {}, text)))));
  const names = inOrderOfInterest([...trial.series.keys(), ...trial.metrics.keys()]);
  const hasCurve = (name) => trial.series.get(name)?.[0].length > (trial.divergedAt === null ? 1 : 0);
  const single = names.filter((name) => !hasCurve(name) && trial.metrics.has(name));
  const log = trial.log && element("pre", {className: "log"}, trial.log);
  const noLog = trial.log === null ? "It is left out, since it may hold secrets." : "It is empty.";
  const outcome = [trial.kind === "winner" ? "the winner" : trial.state, ...trial.marks].join(", ");
  dialog.querySelectorAll(".js-plotly-plot").forEach((old) => Plotly.purge(old));
  dialog.querySelector("h2").textContent = `Trial ${trial.id}: ${outcome}`;
  dialog.lastChild.replaceWith(element("div", {},
    element("p", {}, wholeWords(labelOf(trial) + (trial.score === null ? "" : `, with ${data.metric} ${trial.scoreText}`))),
    trial.why && element("p", {className: "warning"}, wholeWords(trial.why)),
    trial.error && trial.error !== trial.why && element("pre", {className: "error"}, trial.error),
    element("div", {className: "panels"}, names.filter(hasCurve).map((name) => metricPanel(trial, name))),
    single.length > 0 && [heading("Reported once"), rows(single.map((name) => [name, trial.metrics.get(name)]))],
    heading("Settings"), rows([...trial.settings]),
    heading("The end of its log"), log || element("p", {className: "quiet"}, noLog),
    element("p", {className: "quiet"}, "All of it: ", element("code", {className: "command"}, `sweep logs ${trial.dir} ${trial.id}`))));
  dialog.querySelectorAll("pre").forEach((text) => (text.scrollTop = text.scrollHeight));
}

document.addEventListener("click", ({target}) => {
  const opening = target.closest("[data-trial]");
  if (opening) openTrial(trials[opening.dataset.trial]);
});
dialog.onpointerdown = ({target, clientX, clientY}) => {
  const {left, right, top, bottom} = dialog.getBoundingClientRect();
  if (target === dialog && (clientX < left || clientX > right || clientY < top || clientY > bottom)) dialog.close();
};
