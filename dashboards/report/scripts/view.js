// The trials, and what the user has filtered and selected. Each part of the page redraws itself from `view`.

const data = JSON.parse(document.getElementById("data").textContent);
const trials = data.trials.map((trial, place) => ({
  ...trial,
  place,
  series: new Map(trial.series),
  metrics: new Map(trial.metrics),
  answers: new Map(trial.answers),
  settings: new Map([...trial.settings, ...data.sharedSettings]),
  isFinal: trial.state === "completed",
  text: [trial.id, trial.sweep, trial.name, trial.state, ...trial.marks, trial.why, trial.error ?? ""].join(" ").toLowerCase(),
}));
const distinct = (values) => [...new Set(values)];
const sweeps = distinct(trials.map((trial) => trial.sweep));
const labelOf = (trial) => (sweeps.length > 1 ? `${trial.sweep}: ${trial.name}` : trial.name);

// A dimension is anything that trials are filtered by. With `ticks`, its pairs of a value and a label, a filter is
// a Set of values. Without, it is [lowest, highest].
const tags = (name, valuesOf) => ({name, valuesOf, ticks: distinct(trials.flatMap(valuesOf)).map((one) => [one, one])});
const scale = (described, positionOf) => ({...described, positionOf, valuesOf: (trial) => [positionOf(trial)]});
const axes = data.axes.map((axis, index) => scale(axis, (trial) => trial.positions[index]));
const finalScore = scale({name: data.metric, ticks: null}, (trial) => (trial.isFinal ? trial.score : null));
const dimensions = [
  tags("state", (trial) => [trial.state, ...trial.marks]),
  ...(sweeps.length > 1 ? [tags("sweep", (trial) => [trial.sweep])] : []),
  ...axes,
  ...(trials.some((trial) => trial.isFinal) ? [finalScore] : []),
];

const view = {
  text: "",
  filters: new Map(),
  // The trials that pass the filters, in the order of the ranking.
  shown: trials,
  // From each selected trial to the index of its colour, which it keeps while it is selected.
  selected: new Map(),
  listeners: [],

  onChange(listener) {
    this.listeners.push(listener);
    listener();
  },

  // A null `filter` removes that of the dimension.
  setFilter(dimension, filter) {
    if (filter) this.filters.set(dimension, filter);
    else this.filters.delete(dimension);
    this.refilter();
  },

  refilter() {
    const words = this.text.toLowerCase().split(/\s+/).filter(Boolean);
    const isWithin = (value, filter) =>
      filter instanceof Set ? filter.has(value) : value !== null && filter[0] <= value && value <= filter[1];
    this.shown = trials.filter((trial) =>
      words.every((word) => trial.text.includes(word))
      && [...this.filters].every(([dimension, filter]) => dimension.valuesOf(trial).some((one) => isWithin(one, filter))));
    this.listeners.forEach((listener) => listener());
  },

  select(chosen) {
    const kept = new Set(chosen.map((trial) => this.selected.get(trial)));
    let next = 0;
    const freeColour = () => {
      while (kept.has(next)) next++;
      return next++;
    };
    this.selected = new Map(chosen.map((trial) => [trial, this.selected.get(trial) ?? freeColour()]));
    this.listeners.forEach((listener) => listener());
  },
};
