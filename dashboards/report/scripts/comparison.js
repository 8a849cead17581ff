// The selected trials side by side: a column for each, in the colour of its curve.
{
  const section = document.getElementById("comparison");
  view.onChange(() => {
    const compared = [...view.selected.keys()].slice(0, MOST_COMPARED);
    section.hidden = !compared.length;
    const row = (name, textOf) => {
      const texts = compared.map((trial) => textOf(trial) ?? "");
      return element("tr", {}, textCell("th", name), apart(texts, 30).map((short, index) => element("td", {className: "text", title: texts[index]}, short)));
    };
    const group = (title, rows) => (rows.length ? [element("tr", {className: "group"}, element("th", {colSpan: compared.length + 1}, title)), ...rows] : []);
    const namesIn = (key) => distinct(compared.flatMap((trial) => [...trial[key].keys()]));
    const differing = namesIn("settings").filter((name) => distinct(compared.map((trial) => trial.settings.get(name))).length > 1);
    const header = (trial) => element("th", {}, hasOwnColours() && swatch(colourAt(view.selected.get(trial))), opener(trial));
    refill(section.querySelector(".scroll"), [element("table", {},
      compared.length < view.selected.size && element("caption", {className: "quiet", style: {textAlign: "left"}}, `The best ${compared.length} of ${view.selected.size}`),
      element("tr", {}, element("th"), compared.map(header)),
      sweeps.length > 1 && row("sweep", (trial) => trial.sweep),
      row(data.metric, (trial) => trial.scoreText),
      row("state", (trial) => trial.state),
      group("settings that differ", differing.map((name) => row(name, (trial) => trial.settings.get(name)))),
      group("other metrics", namesIn("metrics").filter((name) => name !== data.metric).map((name) => row(name, (trial) => trial.metrics.get(name)))))]);
  });
}
