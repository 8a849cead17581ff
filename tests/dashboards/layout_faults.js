// What is wrong with the layout of a report, or of its open dialog: a list of sentences.
() => {
  const root = document.querySelector("dialog[open]") ?? document.documentElement;
  const faults = [];
  if (root.scrollWidth > root.clientWidth) faults.push("it scrolls sideways");

  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode());) {
    if (node.parentElement.closest("script, style, svg, pre")) continue;
    for (const number of node.data.matchAll(/\d[\d.]+(e-?\d+)?|\de-?\d+/g)) {
      const range = new Range();
      range.setStart(node, number.index);
      range.setEnd(node, number.index + number[0].length);
      if (new Set([...range.getClientRects()].map((box) => Math.round(box.top))).size > 1) faults.push(`${number[0]} is broken`);
    }
  }

  for (const plot of root.querySelectorAll(".js-plotly-plot")) {
    const frame = plot.getBoundingClientRect();
    if (plot._fullLayout._size.w < 0.65 * frame.width) faults.push(`a plot uses ${plot._fullLayout._size.w} of ${frame.width} px`);
    const labels = [...plot.querySelectorAll("text")].filter((label) => label.textContent)
      .map((label) => [label.textContent, label.getBoundingClientRect()]);
    labels.forEach(([text, box], index) => {
      if (box.left < frame.left - 1 || box.right > frame.right + 1 || box.bottom > frame.bottom + 2) faults.push(`${text} is cut off`);
      for (const [other, next] of labels.slice(index + 1)) {
        const across = Math.min(box.right, next.right) - Math.max(box.left, next.left);
        const down = Math.min(box.bottom, next.bottom) - Math.max(box.top, next.top);
        if (across > 1 && down > 3) faults.push(`${text} and ${other} overlap`);
      }
    });
  }
  return faults;
}
