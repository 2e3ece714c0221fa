"""Chromium, and a JupyterLab of the tests' own on the loopback address."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
from playwright.sync_api import expect, sync_playwright

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE_MS = 180_000
expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def chromium():
    """A browser, or None where there is none."""
    with sync_playwright() as playwright:
        path = (
            shutil.which("chromium")
            or shutil.which("chromium-browser")
            or playwright.chromium.executable_path
        )
        yield playwright.chromium.launch(executable_path=path, args=QUIET) if Path(path).exists() else None


def watched_page(browser, height=1400, **options):
    """A page, and the list that its errors and its requests for anything remote go to. Those are not sent."""
    page, faults = browser.new_context(viewport={"width": 1000, "height": height}, **options).new_page(), []
    page.set_default_timeout(PATIENCE_MS)
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on(
        "dialog",
        lambda dialog: (dialog.type == "beforeunload" or faults.append(dialog.message), dialog.accept()),
    )
    page.route(
        lambda url: not url.startswith(("file:", "blob:", "data:", "http://127.0.0.1:")),
        lambda route: (faults.append(route.request.url), route.abort()),
    )
    return page, faults


class Lab:
    def __init__(self, folder, command=(sys.executable, "-m", "jupyterlab"), theme="JupyterLab Light"):
        self.folder, self.command, self.token = folder, command, secrets.token_hex(16)
        self.home = folder / ".jupyter"
        settings = {
            "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
            "apputils-extension/themes": {"theme": theme},
            "notebook-extension/tracker": {"windowingMode": "none"},
        }
        for name, values in settings.items():
            path = self.home / "lab/user-settings/@jupyterlab" / f"{name}.jupyterlab-settings"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(values))

    def __enter__(self):
        homes = {f"JUPYTER_{kind}_DIR": str(self.home) for kind in ("CONFIG", "RUNTIME", "DATA")}
        options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
        options += [f"--IdentityProvider.token={self.token}", "--LabApp.extension_manager=readonly"]
        with (self.home / "log").open("w") as log:
            self.process = subprocess.Popen(
                [*self.command, *options], cwd=self.folder, env=os.environ | homes, stdout=log, stderr=log
            )
        deadline = time.monotonic() + PATIENCE_MS / 1000
        while not (found := [path for path in self.home.glob("jpserver-*.json") if path.stat().st_size]):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.__exit__()
                raise RuntimeError((self.home / "log").read_text())
            time.sleep(0.1)
        self.url = json.loads(found[0].read_text())["url"]
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(60)

    def write(self, name, *cells):
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, self.folder / name)

    def open(self, page, name):
        """A notebook with its kernel ready, or with no name only the launcher."""
        page.goto(f"{self.url}lab{f'/tree/{name}' if name else ''}?reset&token={self.token}")
        page.locator(".jp-Notebook .jp-Cell" if name else ".jp-Launcher").first.wait_for()
        page.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")
        if name:
            kernel = "jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel"
            page.wait_for_function(f"{kernel}?.status === 'idle'")

    def open_without_kernel(self, page, name):
        self.open(page, None)
        options = {"path": name, "kernelPreference": {"shouldStart": False, "canStart": False}}
        page.evaluate(
            "options => jupyterapp.commands.execute('docmanager:open', options).then(() => null)", options
        )

    def do(self, page, command):
        page.evaluate("command => jupyterapp.commands.execute(command).then(() => null)", command)

    def run_cell(self, page, index):
        page.evaluate("index => { jupyterapp.shell.currentWidget.content.activeCellIndex = index }", index)
        self.do(page, "notebook:run-cell")
        return page.locator(".jp-Notebook .jp-Cell").nth(index).locator(".jp-OutputArea-output")

    def last_text(self, page, index):
        """Runs a cell and gives the text of its last output. The page may paint that a few frames later."""
        self.run_cell(page, index)
        output = page.evaluate(
            "index => jupyterapp.shell.currentWidget.model.cells.get(index).toJSON().outputs.at(-1)", index
        )
        assert output["output_type"] != "error", output
        return "".join(output.get("text") or output["data"]["text/plain"])
