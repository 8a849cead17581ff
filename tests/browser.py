"""Real Chromium, and a report in it as a user handles it."""

import contextlib
import shutil

import pytest


@contextlib.contextmanager
def chromium():
    """It can look up no name, and only loopback is let through."""
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        pytest.skip("needs the browser that `make test-all` installs")
    flags = [
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--no-proxy-server",
        "--disable-background-networking",
    ]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=flags) as browser,
    ):
        yield browser


class Report:
    """A report that is open from its file, with no network. `troubles` has its errors and its requests."""

    def __init__(self, browser, file, width, **options):
        self.page = page = browser.new_page(viewport={"width": width, "height": 900}, offline=True, **options)
        page.set_default_timeout(120_000)  # on a busy machine
        self.troubles, address = [], file.absolute().as_uri()
        page.on("pageerror", lambda error: self.troubles.append(error.stack))
        page.on("console", lambda line: line.type == "error" and self.troubles.append(line.text))
        page.on("request", lambda request: request.url == address or self.troubles.append(request.url))
        page.goto(address)
        self.settle()

    def settle(self):
        self.page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        self.page.wait_for_function("document.body.ariaBusy !== 'true'")

    def texts(self, selector):
        return [" ".join(text.split()) for text in self.page.locator(selector).all_text_contents()]

    def column(self, header):
        return self.texts(f"#ranking tbody td:nth-child({self.texts('#ranking th').index(header) + 1})")

    def row(self, trial):
        return self.page.locator("#ranking tbody tr", has_text=trial.id)

    def sort(self, header):
        self.page.locator("#ranking th").nth(self.texts("#ranking th").index(header)).click()
        self.settle()

    def dropdown(self, name):
        found = self.page.locator("#filters details").nth(self.texts("#filters summary").index(name))
        if found.get_attribute("open") is None:
            found.locator("summary").click()
        return found

    def filter(self, name, *labels):
        for label in labels:
            self.dropdown(name).get_by_role("checkbox", name=label, exact=True).click()
        self.page.keyboard.press("Escape")
        self.settle()

    def select(self, *trials):
        for trial in trials:
            self.row(trial).get_by_role("checkbox").click()
        self.settle()

    def open(self, trial):
        self.row(trial).get_by_role("button").click()
        self.settle()
        return self.page.locator("dialog")

    def plots(self, section):
        """Each plot's traces and layout, as Plotly has them."""
        return self.page.locator(f"{section} .js-plotly-plot").evaluate_all(
            "(plots) => plots.map((plot) => ({traces: plot.data, layout: plot.layout}))"
        )

    def drawn(self, section):
        """For each plot, the places in the ranking of the trials that it shows."""
        return [
            {place for trace in plot["traces"] for place in trace.get("customdata", ())}
            for plot in self.plots(section)
        ]

    def brush(self, axis, one, other):
        """Drags along an axis of the parallel coordinates, from just outside one label to past the other."""
        number = self.texts("#parallel .annotation-text").index(axis) + 2
        self.page.locator("#parallel").evaluate("(section) => section.scrollIntoView({block: 'center'})")
        ticks = self.page.locator(f"#parallel .y{number}tick")
        boxes = [ticks.get_by_text(label, exact=True).bounding_box() for label in (one, other)]
        top, bottom = sorted(box["y"] + box["height"] / 2 for box in boxes)
        x = boxes[0]["x"] + boxes[0]["width"]
        self.page.mouse.move(x, top - 8)
        self.page.mouse.down()
        self.page.mouse.move(x, bottom + 8, steps=4)
        self.page.mouse.up()
        self.page.locator("#status button", has_text=f"{axis}:").wait_for()
        self.settle()
