// The filter controls above the ranking, and the bar that says what is filtered and selected.
{
  const NOT_SET = [null, "(not set)"];
  // One that is ticked stays, also when no trial has it any longer.
  function optionsOf(dimension) {
    const options = [...dimension.ticks, ...(trials.some((trial) => dimension.valuesOf(trial).includes(null)) ? [NOT_SET] : [])];
    const gone = [...view.filters.get(dimension) ?? []].filter((value) => !options.some(([own]) => own === value));
    return [...options, ...gone.map((value) => (value === null ? NOT_SET : [value, String(value)]))];
  }

  function checkboxes(dimension, panel) {
    let options, boxes, counts;
    const onchange = () => {
      const ticked = options.filter((_, index) => boxes[index].checked).map(([value]) => value);
      view.setFilter(dimension, ticked.length ? new Set(ticked) : null);
    };
    view.onChange(() => {
      if (JSON.stringify(options) !== JSON.stringify(optionsOf(dimension))) {
        options = optionsOf(dimension);
        boxes = options.map(() => element("input", {type: "checkbox", onchange}));
        counts = options.map(() => element("span", {className: "quiet", ariaHidden: "true"}));
        refill(panel, options.map(([, label], index) => element("label", {}, boxes[index], element("span", {}, label), counts[index])));
      }
      const having = Map.groupBy(trials.flatMap(dimension.valuesOf), (value) => value);
      options.forEach(([value], index) => {
        boxes[index].checked = view.filters.get(dimension)?.has(value) ?? false;
        counts[index].textContent = having.get(value)?.length ?? 0;
      });
    });
  }

  function bounds(dimension, panel) {
    const OPEN = [-Infinity, Infinity];
    let typed;
    const inputs = OPEN.map(() => element("input", {type: "text", onchange() { this.reportValidity(); }, oninput() {
      const read = inputs.map((input, end) => (input.value.trim() ? Number(input.value) : OPEN[end]));
      inputs.forEach((input, end) => input.setCustomValidity(Number.isNaN(read[end]) ? "Write a number, such as 0.5 or 2e-5." : ""));
      const range = read.map((bound, end) => (Number.isNaN(bound) ? OPEN[end] : bound));  // or `0,2` would keep its 0
      view.setFilter(dimension, (typed = range.some(Number.isFinite) ? range : undefined));
    }}));
    view.onChange(() => {
      if (view.filters.get(dimension) === typed) return;
      typed = view.filters.get(dimension);
      inputs.forEach((input, end) => (input.value = Number.isFinite(typed?.[end]) ? typed[end] : ""));
    });
    panel.append(...["from", "to"].map((label, end) => element("label", {}, element("span", {}, label), inputs[end])));
  }

  function dropdown(dimension) {
    const panel = element("div");
    (dimension.ticks ? checkboxes : bounds)(dimension, panel);
    const made = element("details", {name: "filter"}, element("summary", {title: dimension.name}, dimension.name), panel);
    made.ontoggle = () => {
      panel.style.left = `${Math.max(0, Math.min(made.offsetLeft, made.parentNode.clientWidth - panel.offsetWidth))}px`;
    };
    made.addEventListener("keydown", ({key}) => {
      if (key !== "Escape") return;
      made.open = false;
      made.firstChild.focus();
    });
    view.onChange(() => made.classList.toggle("active", view.filters.has(dimension)));
    return made;
  }

  function described(dimension, filter) {
    if (filter instanceof Set) {
      const options = optionsOf(dimension);
      return apart(options.map(([, label]) => label), 30).filter((_, index) => filter.has(options[index][0])).join(", ");
    }
    const [low, high] = filter;
    return !Number.isFinite(low) ? `up to ${high}` : !Number.isFinite(high) ? `${low} or more` : `${low} to ${high}`;
  }

  function setText(text) {
    search.value = view.text = text;
    view.refilter();
  }

  const search = element("input", {
    type: "search", ariaLabel: "Search", placeholder: "Search ids, settings and errors", oninput: () => setText(search.value),
  });
  const bar = document.getElementById("filters");
  bar.append(search);
  view.part(() => dimensions.map((dimension) => dimension.key), () => {
    bar.querySelectorAll("details").forEach((old) => old.remove());
    bar.append(...dimensions.map(dropdown));
  });
  for (const leaving of ["pointerdown", "focusin"]) {
    document.addEventListener(leaving, ({target}) => bar.querySelectorAll("[open]").forEach((one) => (one.open = one.contains(target))));
  }

  const chip = (text, onclick) => element("button", {className: "plain chip", title: "Remove", onclick}, `✕ ${text}`);
  view.onChange(() => refill(document.getElementById("status"), [
    element("span", {className: "quiet", role: "status"}, `${view.shown.length} of ${trials.length} trials`),
    ...(view.text ? [chip(`text: ${view.text}`, () => setText(""))] : []),
    ...[...view.filters].map(([dimension, filter]) =>
      chip(`${shortened(dimension.name, 30)}: ${described(dimension, filter)}`, () => view.setFilter(dimension, null))),
    ...(view.selected.size ? [chip(`${view.selected.size} selected`, () => view.select([]))] : []),
  ], search));
}
