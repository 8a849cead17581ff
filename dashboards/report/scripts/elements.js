// Builds HTML elements. Strings become text nodes, so a user's text is never read as markup.

function element(tag, properties = {}, ...children) {
  const {style = {}, dataset = {}, ...rest} = properties;
  const made = Object.assign(document.createElement(tag), rest);
  Object.assign(made.style, style);
  Object.assign(made.dataset, dataset);
  made.append(...children.flat().filter((child) => child || child === ""));
  return made;
}

// Whatever has `data-trial` opens that trial when it is clicked.
const opener = (trial) => element("button", {className: "trial", dataset: {trial: trial.place}}, trial.id);
const swatch = (colour, sign = "●") => element("span", {className: "swatch", style: {color: colour}}, sign);
const textCell = (tag, text) => element(tag, {className: "text", title: text}, text);

// Keeps each word on one line, since a browser would break 2e-5 after its hyphen.
const wholeWords = (text) => text.split(" ").flatMap((word) => [element("span", {className: "word"}, word), " "]);

// Shows a section with these children, in place of any that it was given before.
function shownSection(id, ...children) {
  const section = document.getElementById(id);
  section.querySelectorAll(".js-plotly-plot").forEach((old) => Plotly.purge(old));
  section.querySelector(".drawn")?.remove();
  section.append(element("div", {className: "drawn"}, children));
  section.hidden = false;
}

// Replaces a parent's children. If one had the keyboard's focus, that goes to its successor, or else to `fallback`.
function refill(parent, children, fallback) {
  const stops = () => [...parent.querySelectorAll("button, input")];
  const place = stops().indexOf(document.activeElement);
  parent.replaceChildren(...children);
  if (place >= 0) (stops()[place] ?? stops().at(-1) ?? fallback)?.focus({preventScroll: true});
}

const shortened = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);

// Labels in at most so many characters. One that is too long keeps the part in which it differs from the others.
function apart(labels, most) {
  const sorted = distinct(labels).sort();
  const shared = (one, other = "") => {
    let length = 0;
    while (length < one.length && one[length] === other[length]) length++;
    return length;
  };
  const common = sorted.length > 1 ? shared(sorted[0], sorted.at(-1)) : 0;
  const cut = new Map(sorted.map((label, index) => {
    if (label.length <= most) return [label, label];
    const alike = Math.max(shared(label, sorted[index - 1]), shared(label, sorted[index + 1]));
    const wordStart = (place) => label.slice(0, place).search(/[^\W_]*$/);
    const start = [0, wordStart(common), wordStart(alike)].find((place) => alike - place < most - 5) ?? alike;
    return [label, start ? `…${shortened(label.slice(start).toWellFormed(), most - 1)}` : shortened(label, most)];
  }));
  return labels.map((label) => cut.get(label));
}
