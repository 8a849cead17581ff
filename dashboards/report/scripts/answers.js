// What the selected trials have answered to the dev prompts, side by side with the references.
{
  const section = document.getElementById("answers");
  view.onChange(() => {
    const compared = [...view.selected.keys()].filter((trial) => trial.answers.size).slice(0, MOST_COMPARED);
    section.hidden = !compared.length;
    const header = (trial) => element("th", {title: labelOf(trial)}, hasOwnColours() && swatch(colourAt(view.selected.get(trial))), opener(trial));
    const row = (question) => {
      const [prompt, reference] = data.questions[question];
      const answer = (trial) => {
        const text = trial.answers.get(question) ?? "";
        return element("td", {className: text.trim() === reference.trim() ? "" : "differs"}, text);
      };
      return element("tr", {}, element("td", {}, prompt), element("td", {}, reference), compared.map(answer));
    };
    refill(section.querySelector(".scroll"), [element("table", {},
      element("tr", {}, element("th", {}, "prompt"), element("th", {}, "reference"), compared.map(header)),
      distinct(compared.flatMap((trial) => [...trial.answers.keys()])).map(row))]);
  });
}
