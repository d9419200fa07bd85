"""The kernel explorer and the validation report, in a real browser."""

import shutil

import pytest
from conftest import missing
from workloads import CASES

import nablajit as nabla

asian, MARKET = CASES["asian"]
HOSTILE = "</script></template></div><img src=x onerror=document.title='owned'>&amp;$name\"'"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome") or missing("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    page, trouble = browser.new_page(), []
    page.on("pageerror", trouble.append)
    page.on("request", trouble.append)
    yield page
    page.close()
    assert not trouble


def lit(page, selector):
    return "".join(page.locator(selector).all_text_contents())


def test_pointing_at_a_line_lights_up_what_it_became(page):
    page.set_content(asian.inspect(**MARKET, mode="adjoint").html())
    assert "define void @kernel" in lit(page, "#kernel") and not lit(page, ".code .lit")
    page.locator("#python > div", has_text="total += s").hover()
    assert "%total'2: f64* = add" in lit(page, "#ir .lit.forward") and "exp" not in lit(page, "#ir .lit")
    assert "reverse]" in lit(page, "#ir .lit.reverse") and "fadd" in lit(page, "#kernel .lit.reverse")
    page.locator("#python > div", has_text="s = gbm_step").click()  # a call lights up its helper's work
    page.select_option("#target", "cuda")
    page.select_option("#stage", label="simplify")
    assert "= exp" in lit(page, "#ir .lit") and not lit(page, "#ir .reverse")
    assert "__umulhi" in lit(page, "#kernel .lit.forward") and "fma(" in lit(page, "#kernel .lit.reverse")
    assert 0 < page.locator("#kernel .lit").first.bounding_box()["y"] < page.viewport_size["height"]
    page.locator("#ir > div", has_text="f64* = max").hover()
    assert lit(page, "#python .lit").strip().startswith("return math.exp(-rate * maturity)")


def test_the_users_text_stays_text_in_a_notebook(page):
    payoff = nabla.jit(f"def f(x, note):\n    return x * nabla.normal()  # {HOSTILE}")
    page.set_content(payoff.inspect(1, HOSTILE)._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("#kernel > div").first.wait_for()
    assert all(HOSTILE in lit(frame, pane) for pane in ("#python", "#ir", "#kernel"))
    assert frame.locator("img").count() == page.locator("img").count() == 0


def test_the_users_text_stays_text_in_a_report(page, only_the_cpu):
    report = nabla.jit(lambda terms: {HOSTILE: terms[HOSTILE] * nabla.normal()}).validate({HOSTILE: 1.0}, paths=99)
    page.set_content(report.html())
    assert "PASSED" in page.title() and page.locator("img").count() == 0
    assert f"d {HOSTILE}/d terms.{HOSTILE}" in lit(page, "tr.passed")
