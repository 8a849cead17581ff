// The filter controls above the ranking, and the bar that says what is filtered and selected.
{
  const NOT_SET = [null, "(not set)"];
  const optionsOf = (dimension) =>
    [...dimension.ticks, ...(trials.some((trial) => dimension.valuesOf(trial).includes(null)) ? [NOT_SET] : [])];

  function checkboxes(dimension) {
    const options = optionsOf(dimension);
    const boxes = options.map(() => element("input", {type: "checkbox", onchange() {
      const ticked = options.filter((_, index) => boxes[index].checked).map(([value]) => value);
      view.setFilter(dimension, ticked.length ? new Set(ticked) : null);
    }}));
    view.onChange(() => boxes.forEach((box, index) => (box.checked = view.filters.get(dimension)?.has(options[index][0]) ?? false)));
    const counts = Map.groupBy(trials.flatMap(dimension.valuesOf), (value) => value);
    return options.map(([value, label], index) => element("label", {}, boxes[index], element("span", {}, label),
      element("span", {className: "quiet", ariaHidden: "true"}, String(counts.get(value).length))));
  }

  function bounds(dimension) {
    const OPEN = [-Infinity, Infinity];
    let typed;
    const inputs = OPEN.map(() => element("input", {type: "text", oninput() {
      const range = inputs.map((input, end) => (input.value.trim() ? Number(input.value) : OPEN[end]));
      inputs.forEach((input, end) => input.setCustomValidity(Number.isNaN(range[end]) ? "Write a number, such as 0.5 or 2e-5." : ""));
      if (range.some(Number.isNaN)) this.reportValidity();
      else view.setFilter(dimension, (typed = range.some(Number.isFinite) ? range : undefined));
    }}));
    view.onChange(() => {
      if (view.filters.get(dimension) === typed) return;
      typed = view.filters.get(dimension);
      inputs.forEach((input, end) => (input.value = Number.isFinite(typed?.[end]) ? typed[end] : ""));
    });
    return ["from", "to"].map((label, end) => element("label", {}, element("span", {}, label), inputs[end]));
  }

  function dropdown(dimension) {
    const panel = element("div", {}, dimension.ticks ? checkboxes(dimension) : bounds(dimension));
    const made = element("details", {name: "filter"}, element("summary", {title: dimension.name}, dimension.name), panel);
    made.ontoggle = () => {
      panel.style.left = `${Math.max(0, Math.min(made.offsetLeft, made.parentNode.clientWidth - panel.offsetWidth))}px`;
    };
    document.addEventListener("pointerdown", ({target}) => made.contains(target) || (made.open = false));
    made.onkeydown = ({key}) => key === "Escape" && (made.open = false);
    view.onChange(() => made.classList.toggle("active", view.filters.has(dimension)));
    return made;
  }

  function described(dimension, filter) {
    if (filter instanceof Set) {
      const labels = optionsOf(dimension).filter(([value]) => filter.has(value)).map(([, label]) => shortened(label, 30));
      return labels.join(", ");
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
  document.getElementById("filters").append(search, ...dimensions.map(dropdown));

  const chip = (text, onclick) => element("button", {className: "plain chip", title: "Remove", onclick}, `✕ ${text}`);
  view.onChange(() => document.getElementById("status").replaceChildren(
    element("span", {className: "quiet", role: "status"}, `${view.shown.length} of ${trials.length} trials`),
    ...(view.text ? [chip(`text: ${view.text}`, () => setText(""))] : []),
    ...[...view.filters].map(([dimension, filter]) =>
      chip(`${shortened(dimension.name, 30)}: ${described(dimension, filter)}`, () => view.setFilter(dimension, null))),
    ...(view.selected.size ? [chip(`${view.selected.size} selected`, () => view.select([]))] : [])));
}
