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

function shownSection(id, ...children) {
  const section = document.getElementById(id);
  section.append(...children);
  section.hidden = false;
  return section;
}

const shortened = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);
