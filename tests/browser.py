"""A page in Chromium."""

import shutil

import pandas as pd
import pytest

FILL_IN = """(cases) => cases.map((results) => {
  document.getElementById("again").click();
  const form = document.getElementById("now"), text = (id) => document.getElementById(id).textContent;
  while (form.querySelector("button")) {
    for (const gap of form.querySelectorAll("label.gap")) {
      const label = gap.previousSibling, select = label.querySelector("select");
      const given = results.find(([name]) => name === label.firstChild.data)[1];
      if (given === null) {
        gap.click();
        continue;
      }
      if (select) {
        const at = [...select.options].findIndex(({ text }) => text && (text === given || +text === +given));
        select.selectedIndex = at < 0 ? select.options.length - 1 : at;
        select.dispatchEvent(new Event("change"));
      }
      const input = (select ? gap.nextSibling : label).querySelector("input");
      if (input) input.value = given;
    }
    const alert = form.querySelector("[role=alert]");
    form.querySelector("button").click();
    if (alert.textContent.includes("press Next again")) form.querySelector("button").click();
    if (alert.isConnected) throw new Error(alert.textContent);
  }
  const said = [...document.querySelectorAll("#now p, #figures p")].map((line) => line.textContent);
  return [form.querySelector("h2").textContent, text("spent"), said];
})"""


@pytest.fixture(name="page")
def page_fixture():
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=browser).new_page()


def opened(page, policy, folder):
    policy.export(folder / "p.html")
    page.goto((folder / "p.html").as_uri())


def in_browser(page, policy, cases, folder):
    """Return for each case the page's last heading, its bill, and what it says of the verdict."""
    opened(page, policy, folder)
    rows = [
        [[name, None if pd.isna(v) else str(v)] for name, v in case.items()] for _, case in cases.iterrows()
    ]
    return page.evaluate(FILL_IN, rows)
