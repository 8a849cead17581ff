// On a live page: asks its server for news, shows what is running, and has trials stopped and added.
if (document.getElementById("pulse")) {
  const MILLISECONDS = 500;
  const [status, list, alert] = document.getElementById("live").children;
  const address = (path) => `${path}${location.search}`;
  let isRunning, isPointerDown;

  async function ask(path, body, answer) {
    answer.textContent = "…";
    try {
      const response = await fetch(address(path), {method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify(body)});
      answer.textContent = await response.text();
    } catch {
      answer.textContent = "The page's server does not answer.";
    }
  }

  const stopButton = (trial, answer) =>
    element("button", {type: "button", className: "plain stop", ariaLabel: `Stop ${trial.id}`, onclick: () => ask("stop", {trial: trial.id}, answer)}, "Stop");

  controlsOf = (trial) => {
    const answer = element("p", {role: "alert"});
    const names = distinct([...axes.map((axis) => axis.name), ...trial.settings.keys()]);
    const value = element("input", {type: "text", required: true, value: trial.settings.get(names[0]) ?? ""});
    const name = element("select", {onchange: () => (value.value = trial.settings.get(name.value) ?? "")}, names.map((one) => element("option", {value: one}, one)));
    const onsubmit = (event) => {
      event.preventDefault();
      ask("add", {trial: trial.id, changes: [`${name.value}=${value.value}`]}, answer);
    };
    return element("div", {id: "steering"},
      element("form", {className: "controls", onsubmit},
        element("label", {}, "Copy it with ", name), element("label", {}, "set to ", value), element("button", {className: "plain"}, "Add"),
        isRunning && ["running", "paused", "pending"].includes(trial.state) && stopButton(trial, answer)),
      answer);
  };

  // A trial's line stays the same element, so that a click on it is never lost.
  const lines = new Map();
  function showPulse(pulse) {
    isRunning = pulse.isRunning;
    if (status.textContent !== pulse.text) status.textContent = pulse.text;
    const running = new Map(pulse.running);
    for (const [id, line] of lines) if (!running.has(id) && lines.delete(id)) line.remove();
    for (const trial of trials.filter((one) => running.has(one.id))) {
      if (!lines.has(trial.id)) {
        const open = element("button", {className: "trial", onclick: () => openTrial(trial)}, trial.id);
        const parts = [open, element("progress", {ariaLabel: `Progress of ${trial.id}`}), stopButton(trial, alert), element("span", {title: trial.name}, trial.name)];
        lines.set(trial.id, list.appendChild(element("li", {}, parts)));
      }
      lines.get(trial.id).querySelector("progress").value = running.get(trial.id);
    }
  }

  function showNews({html, data: fresh}) {
    const page = new DOMParser().parseFromString(html, "text/html");
    view.update(fresh, () => ranking.fill(document.adoptNode(page.getElementById("ranking"))));
    for (const part of page.querySelectorAll("[data-live]")) {
      const shown = document.getElementById(part.id);
      if (shown.innerHTML !== part.innerHTML) refill(shown, [...part.childNodes]);
    }
    const hasChanged = fresh.trials[dialog.trial?.place]?.details;
    if (dialog.open && hasChanged) showTrial(dialog.trial);
  }

  async function follow() {
    try {
      const response = await fetch(`${address("news")}&since=${data.version}`);
      if (!response.ok) throw new Error(await response.text());
      const news = await response.json();
      if (news.html && !isPointerDown) showNews(news);
      showPulse(news.pulse);
    } catch (error) {
      status.textContent = `This page is not up to date: ${error.message}`;
    }
    setTimeout(follow, document.hidden ? 10 * MILLISECONDS : MILLISECONDS);
  }

  for (const event of ["pointerdown", "pointerup", "pointercancel", "pointermove"]) {
    addEventListener(event, ({buttons}) => (isPointerDown = buttons === 1), true);
  }
  showPulse(JSON.parse(document.getElementById("pulse").textContent));
  follow();
}
