"""The offline explorer in Firefox, which Playwright cannot drive: a script in the page reports back."""

import json
import queue
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

import ynnviz as yv
from tests.availability import unavailable
from tests.views.browsers import PATIENCE_MS
from ynncore.tuning import machine

VISIT = """<script>
const errors = [];
addEventListener("error", (event) => errors.push(event.message));
addEventListener("unhandledrejection", (event) => errors.push(String(event.reason)));
const all = (selector) => [...document.querySelectorAll(selector)];
const drawn = (selector) => all(selector).filter((each) => each.getBoundingClientRect().width > 0).length;
async function until(selector) {
  while (!all(selector).length && !errors.length) await new Promise((done) => setTimeout(done, 20));
}
addEventListener("load", async () => {
  await until(".yv-lane i");
  await until(".yv-node");
  all(".yv-icicle button")[0]?.click();
  const [marks, tabs] = [{}, {}];
  for (const selector of [".yv-icicle button", ".yv-node.yv-selected", ".yv-lane i"]) {
    marks[selector] = drawn(selector);
  }
  for (const place of all("[role=tab]").keys()) {
    const name = all("[role=tab]")[place].textContent;
    all("[role=tab]")[place].click();
    await until(`.yv-pane[aria-label=${name}][aria-busy=false]`);
    tabs[name] = drawn(".yv-pane :is(table, svg, p)");
  }
  errors.push(...all(".yv-error").map((each) => each.textContent));
  fetch("/report", { method: "POST", body: JSON.stringify({ errors, marks, tabs }) });
});
</script>"""


def visited(firefox, html, profile):
    """The script's report. The server is also Firefox's proxy, so that its own requests go no further."""
    reports = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path == "/" else 404)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            if self.path == "/":
                self.wfile.write(html.replace("</head>", f"{VISIT}</head>", 1).encode())

        def do_POST(self):
            if self.path == "/report":
                reports.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_error(404)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        proxy = {"type": 1, "failover_direct": False, "allow_bypass": False}
        for scheme in ("http", "ssl"):
            proxy |= {scheme: "127.0.0.1", f"{scheme}_port": server.server_port}
        settings = {f"network.proxy.{name}": value for name, value in proxy.items()}
        settings |= {"network.dns.disabled": True, "network.connectivity-service.enabled": False}
        lines = (f'user_pref("{name}", {json.dumps(value)});' for name, value in settings.items())
        (profile / "user.js").write_text("\n".join(lines))
        address = f"http://127.0.0.1:{server.server_port}/"
        process = subprocess.Popen([firefox, "--headless", "--no-remote", "--profile", profile, address])
        try:
            return reports.get(timeout=PATIENCE_MS / 1000)
        finally:
            process.terminate()
            process.wait(60)
            server.shutdown()


def test_the_offline_page_draws_selects_and_opens_every_tab(tmp_path, monkeypatch):
    if not (firefox := shutil.which("firefox-esr") or shutil.which("firefox")):
        unavailable("Firefox is not on PATH")
    monkeypatch.setattr(machine, "measure", lambda threads: machine.Limits(100e9, 30e9))
    graph = yv.Graph(y=yv.input("x", (4, 48)).dense(48).relu().dense(5))
    graph.compile(threads=1).profile(x=np.ones((4, 48)), runs=3).save(tmp_path / "page.html")
    report = visited(firefox, (tmp_path / "page.html").read_text(encoding="utf-8"), tmp_path)
    assert report["errors"] == []
    assert {"Operators", "Source", "Findings", "Loops", "Memory", "Roofline"} <= report["tabs"].keys()
    assert all(report["marks"].values()) and all(report["tabs"].values()), report
