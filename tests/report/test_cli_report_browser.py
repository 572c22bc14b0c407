"""The report in headless Chromium, framed at a phone's width by a page that measures it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from report_pages import parsed

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")

NAME = "<script>alert(1)  &amp; \"[bold]' " + "long" * 30
FRAME = """<!doctype html><pre></pre>
<iframe src="report.html" width="340" height="9000" style="color-scheme: light"></iframe>
<iframe src="report.html" width="340" height="9000" style="color-scheme: dark"></iframe>
<script>function measured(view) {
  const all = query => [...view.document.querySelectorAll(query)];
  const style = view.getComputedStyle(view.document.body);
  return {
    width: view.document.documentElement.scrollWidth,
    text: view.document.body.innerText,
    scripts: all("script").length,
    addresses: all("[src], [href]").map(x => x.getAttribute("src") ?? x.getAttribute("href")),
    anchors: all("[id]").map(x => "#" + x.id),
    pictures: all("img").map(x => x.naturalWidth),
    bars: all(".bars").map(x => x.getBoundingClientRect().width),
    colors: [style.color, style.backgroundColor].map(x => +x.match(/\\d+/)),
  };
}
onload = () => {
  document.querySelector("pre").textContent = JSON.stringify(Array.from(frames, measured));
}</script>"""


def chromium(*arguments):
    command = [CHROMIUM, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]
    command += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND"]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command += [f"--user-data-dir={Path('profile').absolute()}", *arguments]
    return subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()


def test_in_chromium(ogive):
    os.mkdir("data")
    random = np.random.default_rng(0)
    for name, top in ("a", 100), ("b", 110), ("c", 120), (NAME, 255):
        Image.fromarray(random.integers(0, top, (20, 30, 3), "u1")).save(f"data/{name}.png")
    Path("data/<img src=x>.png").touch()
    assert ogive("stats", "data", "--skip-bad", "--nodata", 0, "--html", "report.html").status == 0
    Path("frame.html").write_text(FRAME)
    frame = Path("frame.html").absolute().as_uri()
    dom = chromium("--allow-file-access-from-files", "--dump-dom", frame)
    seen, dark = json.loads(parsed(dom).find(".//pre").text)
    assert seen["width"] <= 340
    assert f"{NAME}.png" in seen["text"]
    assert "<img src=x>.png" in seen["text"]
    assert seen["scripts"] == 0
    assert all(x.startswith("data:") or x in seen["anchors"] for x in seen["addresses"])
    assert seen["pictures"] == [30] * 4
    assert [width > 200 for width in seen["bars"]] == [True] * 3
    assert np.subtract(*seen["colors"]) < -180 < 180 < np.subtract(*dark["colors"])
