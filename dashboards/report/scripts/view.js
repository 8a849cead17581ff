// The trials, and what the user has filtered and selected. Each part of the page redraws itself from `view`.

let data, trials = [], sweeps, axes, dimensions = [];
const distinct = (values) => [...new Set(values)];
const labelOf = (trial) => (sweeps.length > 1 ? `${trial.sweep}: ${trial.name}` : trial.name);

// Takes in a version of the page's data. A trial or a dimension that the last version had stays the same object.
function load(fresh) {
  const known = new Map(trials.map((trial) => [`${trial.id} ${trial.sweep}`, trial]));
  data = fresh;
  trials = data.trials.map(({details, ...described}, place) => {
    const trial = Object.assign(known.get(`${described.id} ${described.sweep}`) ?? {}, described, details && {
      ...details, series: new Map(details.series), metrics: new Map(details.metrics), answers: new Map(details.answers),
    });
    return Object.assign(trial, {
      place,
      settings: new Map([...trial.settings, ...data.sharedSettings]),
      isFinal: trial.state === "completed",
      text: [trial.id, trial.sweep, trial.name, trial.state, ...trial.marks, trial.why, trial.error ?? ""].join(" ").toLowerCase(),
    });
  });
  sweeps = distinct(trials.map((trial) => trial.sweep));

  // A dimension is anything that trials are filtered by. With `ticks`, its pairs of a value and a label, a filter is
  // a Set of values. Without, it is [lowest, highest], and goes by the digits that the page shows.
  const earlier = new Map(dimensions.map((dimension) => [dimension.key, dimension]));
  const dimension = (kind, described) => {
    const key = `${kind} ${Boolean(described.ticks)} ${described.name}`;
    return Object.assign(earlier.get(key) ?? {key}, described);
  };
  const tags = (name, valuesOf) => dimension("tags", {name, valuesOf, ticks: distinct(trials.flatMap(valuesOf)).map((one) => [one, one])});
  const scale = (kind, described, positionOf, shownOf) => dimension(kind, {
    ...described, positionOf, valuesOf: (trial) => [described.ticks || positionOf(trial) === null ? positionOf(trial) : shownOf(trial)],
  });
  axes = data.axes.map((axis, index) => scale("axis", axis, (trial) => trial.positions[index], (trial) => Number(trial.settings.get(axis.name))));
  const score = scale("score", {name: data.metric, ticks: null}, (trial) => (trial.isFinal ? trial.score : null), (trial) => Number(trial.scoreText));
  dimensions = [
    tags("state", (trial) => [trial.state, ...trial.marks]),
    ...(sweeps.length > 1 ? [tags("sweep", (trial) => [trial.sweep])] : []),
    ...axes,
    ...(trials.some((trial) => trial.isFinal) ? [score] : []),
  ];
}
load(JSON.parse(document.getElementById("data").textContent));

const view = {
  text: "",
  filters: new Map(),
  // The trials that pass the filters, in the order of the ranking.
  shown: trials,
  // From each selected trial to the index of its colour, which it keeps while it is selected.
  selected: new Map(),
  listeners: [],
  parts: [],

  onChange(listener) {
    (this.building?.listeners ?? this.listeners).push(listener);
    listener();
  },

  notify() {
    [this, ...this.parts].flatMap((owner) => owner.listeners).forEach((listener) => listener());
  },

  // A part of the page that `build` makes, and makes anew whenever new data gives another `shapeOf`.
  part(shapeOf, build) {
    this.parts.push({shapeOf, build});
    this.rebuild();
  },

  rebuild() {
    for (const part of this.parts) {
      const shape = JSON.stringify(part.shapeOf());
      if (shape === part.shape) continue;
      this.building = Object.assign(part, {shape, listeners: []});
      part.build();
    }
    this.building = null;
  },

  // Goes on with new data. A list's filter is kept by its labels, since a new value moves the others.
  update(fresh, withTrials) {
    const labels = new Map(dimensions.map((dimension) => [dimension, new Map(dimension.ticks)]));
    load(fresh);
    for (const [dimension, filter] of this.filters) {
      if (!dimensions.includes(dimension)) this.filters.delete(dimension);
      else if (filter instanceof Set) {
        const valueOf = (old) => dimension.ticks.find(([, label]) => label === labels.get(dimension).get(old))?.[0] ?? old;
        this.filters.set(dimension, new Set([...filter].map(valueOf)));
      }
    }
    this.selected = new Map([...this.selected].filter(([trial]) => trials[trial.place] === trial));
    this.shown = this.passing();
    withTrials();
    this.rebuild();
    this.notify();
  },

  // A null `filter` removes that of the dimension.
  setFilter(dimension, filter) {
    if (filter) this.filters.set(dimension, filter);
    else this.filters.delete(dimension);
    this.refilter();
  },

  refilter() {
    this.shown = this.passing();
    this.notify();
  },

  passing() {
    const words = this.text.toLowerCase().split(/\s+/).filter(Boolean);
    const isWithin = (value, filter) =>
      filter instanceof Set ? filter.has(value) : value !== null && filter[0] <= value && value <= filter[1];
    return trials.filter((trial) =>
      words.every((word) => trial.text.includes(word))
      && [...this.filters].every(([dimension, filter]) => dimension.valuesOf(trial).some((one) => isWithin(one, filter))));
  },

  select(chosen) {
    const kept = new Set(chosen.map((trial) => this.selected.get(trial)));
    let next = 0;
    const freeColour = () => {
      while (kept.has(next)) next++;
      return next++;
    };
    this.selected = new Map(chosen.map((trial) => [trial, this.selected.get(trial) ?? freeColour()]));
    this.notify();
  },
};
