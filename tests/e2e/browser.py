"""Headless Chromium, logged in to the private Airflow."""

import os
import shutil
from pathlib import Path
from urllib.parse import quote

from playwright.sync_api import expect

from tests.support.waiting import TIMEOUT

expect.set_options(timeout=TIMEOUT * 1000)


def launch(playwright):
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    path = next(found, None)
    assert path, "Chromium is not on PATH: run `make browser`"
    # Its own background requests fail at once, instead of leaving the machine.
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    return playwright.chromium.launch(
        executable_path=path, args=[only_loopback, "--no-proxy-server"]
    )


class Visitor:
    """`frame` is our page inside Airflow's. With no user, the visitor has not logged in."""

    def __init__(self, browser, airflow, user=None):
        self.url = airflow.url
        self.context = browser.new_context(viewport={"width": 1440, "height": 900})
        self.context.set_default_timeout(TIMEOUT * 1000)
        self.page = self.context.new_page()
        self.frame = self.page.frame_locator("iframe[title^=Kueue]")
        self.dialogs, self.our_requests = [], []
        self.page.on("dialog", lambda dialog: (self.dialogs.append(dialog), dialog.dismiss()))
        self.script_errors = []
        self.page.on("pageerror", self._note_error)
        self.page.on("request", self._note)
        if user:
            self.page.goto(self.url)
            self.page.locator("input[name=username]").fill(user)
            self.page.locator("input[name=password]").fill(airflow.password)
            self.page.locator("button[type=submit]").click()
            expect(self.page.get_by_role("link", name="Dags").first).to_be_visible()

    def open_queues(self):
        self.page.goto(f"{self.url}/plugin/kueue")

    def open_usage(self, query=""):
        self.page.goto(f"{self.url}/plugin/kueue-usage{query}")

    def row(self, text):
        return self.frame.locator("#runs tbody tr", has_text=text)

    def act(self, within, button, *, choice=None, why=None):
        """Press a button, and confirm its form. Returns the form's text."""
        within.get_by_role("button", name=button).click()
        form = self.frame.get_by_role("dialog")
        if choice:
            form.get_by_role("combobox").select_option(choice)
        if why:
            form.get_by_role("textbox").fill(why)
        text = form.inner_text()
        form.get_by_role("button", name="the run").click()
        expect(form).to_be_hidden()
        return text

    def open_tab(self, run, task):
        """By its link, as a person would."""
        name, _, index = task.removesuffix("]").partition("[")
        path = f"dags/{run.dag_id}/runs/{quote(run.run_id, safe='')}/tasks/{name}"
        self.page.goto(f"{self.url}/{path}" + (index and f"/mapped/{index}"))
        self.page.locator("a[href$='plugin/kueue-run']").click()

    def fetch(self, path):
        """Without Airflow's UI around it."""
        return self.context.request.get(f"{self.url}/kueue/{path}")

    def set_theme(self, theme):
        self.page.evaluate("theme => localStorage.setItem('theme', theme)", theme)

    def screenshot(self, name):
        """Kept only if SCREENSHOTS names a folder."""
        if folder := os.environ.get("SCREENSHOTS"):
            self.page.screenshot(path=Path(folder, f"{name}.png"))

    def check_every_look(self, name):
        """Light and dark, on a desk, a tablet and a phone: nothing is wider than the page."""
        root, before = self.page.locator("html"), self.page.viewport_size
        was_dark = root.evaluate("it => it.classList.contains('dark')")
        set_dark = (
            "(it, on) => { it.classList.toggle('dark', on); it.classList.toggle('light', !on) }"
        )
        for width, height in ((1440, 1100), (820, 1180), (390, 1400)):
            self.page.set_viewport_size({"width": width, "height": height})
            for theme in ("light", "dark"):
                root.evaluate(set_dark, theme == "dark")
                self.screenshot(f"{name}-{width}-{theme}")
            ours = self.frame.locator("html")
            room, needed = ours.evaluate("it => [it.clientWidth, it.scrollWidth]")
            # On a phone, Airflow's own panels can leave a task's tab no room at all.
            assert needed <= max(room, 300), f"{name} at {width}"
        root.evaluate(set_dark, was_dark)
        self.page.set_viewport_size(before)

    def _note_error(self, error):
        if "pages.js" in (error.stack or ""):
            self.script_errors.append(error.stack)

    def _note(self, request):
        if request.frame.parent_frame:
            self.our_requests.append(request.url)


def allow_actions(tenant):
    """In the tests the pages use the tasks' connection, so its account gets the role."""
    tenant.install("actions.yaml", account="airflow")
