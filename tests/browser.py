"""Real Chromium and Firefox, and a report in them as a user handles it."""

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


@contextlib.contextmanager
def firefox():
    """Debian's own, driven through WebDriver BiDi. All but loopback goes to a proxy that is not there."""
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs the browser that `make test-all` installs")
    proxies = {f"network.proxy.{kind}": "127.0.0.1" for kind in ("http", "ssl")}
    prefs = (
        proxies
        | {f"{name}_port": 1 for name in proxies}
        | {"network.proxy.type": 1, "network.dns.disabled": True}
    )
    options = {"channel": "moz-firefox", "executable_path": program, "firefox_user_prefs": prefs}
    with sync_playwright() as playwright, playwright.firefox.launch(**options) as browser:
        yield browser


class Report:
    """A report that is open from its file or its link. `troubles` has its errors and any other requests."""

    def __init__(self, browser, file, width, **options):
        self.page = page = browser.new_page(viewport={"width": width, "height": 900}, **options)
        page.set_default_timeout(120_000)  # on a busy machine
        self.troubles, address = [], file if isinstance(file, str) else file.absolute().as_uri()
        home = address.partition("?")[0]
        page.on("pageerror", lambda error: self.troubles.append(error.stack))
        page.on("console", lambda line: line.type == "error" and self.troubles.append(line.text))
        page.on(
            "request",
            lambda request: request.url.startswith((home, "data:")) or self.troubles.append(request.url),
        )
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

    def type(self, field, text):
        """With real keys, in place of what the field has."""
        field.click()
        for key in ("Control+a", "Backspace"):
            self.page.keyboard.press(key)
        self.page.keyboard.type(text)
        self.settle()

    def area(self, section):
        """The box inside the axes of a section's first plot, once that is on the screen."""
        area = self.page.locator(f"{section} .nsewdrag").first
        area.evaluate("(area) => area.scrollIntoView({block: 'center'})")
        self.settle()
        return area.bounding_box()

    def zoom(self, section, left, right):
        """Drags across a plot, from one share of its width to another."""
        box, mouse = self.area(section), self.page.mouse
        mouse.move(box["x"] + left * box["width"], box["y"] + 5)
        mouse.down()
        mouse.move(box["x"] + right * box["width"], box["y"] + box["height"] - 5, steps=5)
        mouse.up()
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
