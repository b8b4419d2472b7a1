"""The walkthrough by keyboard, a recorded decision, and the HTML report."""

import re

from playwright.sync_api import expect

from tests.browser.support import (
    click_download,
    fill_field,
    measure_overflow,
    open_address,
    select_option,
    wait_for_rerun,
    wait_until_rendered,
)

A4_CONTENT_HEIGHT = 1009


def visit_all_steps(page):
    """Return the title of each step, asserting that it fits the viewport."""
    wait_until_rendered(page)
    step_count, titles = int(re.search(r"of (\d+)", page.locator(".va-step").text_content())[1]), []
    for number in range(1, step_count + 1):
        expect(page.locator(".va-step")).to_contain_text(f"{number} of {step_count}")
        wait_until_rendered(page)
        expect(page.locator("[data-testid=stPlotlyChart]:not(:has(.trace))")).to_have_count(0)
        assert measure_overflow(page) <= 0
        assert not page.get_by_test_id("stSidebar").is_visible()
        titles.append(page.locator(".va-step").text_content().partition("· ")[2])
        page.keyboard.press("ArrowRight")
    return titles


def test_a_decision_taken_by_keyboard_survives_a_restart_and_is_in_the_report(
    shared_server, audit_result, open_url, tmp_path
):
    url = f"{shared_server.url}/walkthrough?run={audit_result.run}"
    page = open_url(url, width=1920, height=1080)
    titles = visit_all_steps(page)
    page.set_viewport_size({"width": 1280, "height": 720})
    open_address(page, url)
    assert visit_all_steps(page) == titles
    assert (titles[0], titles[1], titles[-1], len(titles)) == (
        "Model status",
        "Scope and data",
        "The decision",
        12,
    )
    page.keyboard.press("ArrowLeft")
    expect(page).to_have_url(re.compile("step=limits"))
    for key, step in (("PageDown", "decision"), ("PageUp", "limits")):
        wait_for_rerun(page)
        page.keyboard.press(key)
        expect(page).to_have_url(re.compile(f"step={step}"))
    page.get_by_role("link", name="Decision").click()

    select_option(page, "Decision", "Escalate")
    for label, text in {
        "Reason": f"Losses <b>rose</b>\nhttps://example.org/{'x' * 300}",
        "Decided by": "Credit committee",
        "Action 1": "Brief the board",
        "Owner 1": "Risk",
    }.items():
        fill_field(page, label, text)
    for button, step in (("back", "Limitations"), ("next", "The decision")):
        page.locator(f".st-key-{button} button:visible").click()
        expect(page.locator(".va-step")).to_contain_text(step)
        wait_until_rendered(page)
    page.get_by_role("button", name="Record the decision").click()
    expect(page.get_by_role("alert")).to_contain_text("Say why the decision is to escalate")
    fill_field(page, "Why not recalibrate, as the guidance says?", "It is beyond our mandate")
    assert measure_overflow(page) <= 0
    page.get_by_role("button", name="Record the decision").click()
    expect(page.locator(".va-finding")).to_contain_text("Recorded")
    expect(page.get_by_role("row", name="Brief the board")).to_be_visible()

    shared_server.kill()
    shared_server.start()
    page.goto(f"{shared_server.url}/decisions?run={audit_result.run}")
    expect(wait_until_rendered(page)).to_contain_text(
        "Credit committee decided to escalate, against the guidance to recalibrate"
    )
    click_download(page, "Pack for the minutes").save_as(tmp_path / "report.html")

    report_page = open_url((tmp_path / "report.html").as_uri(), offline=True)
    for text in ("Losses <b>rose</b>", "It is beyond our mandate", "Brief the board", audit_result.headline):
        expect(report_page.locator("body")).to_contain_text(text)
    charts = report_page.locator(".chart")
    assert charts.count() > 10
    assert charts.filter(has=report_page.locator(".trace")).count() == charts.count()
    assert report_page.evaluate("document.body.scrollWidth") == 700
    assert report_page.locator(".starts-page").first.bounding_box()["y"] < A4_CONTENT_HEIGHT


def test_the_walkthrough_is_not_scaled_down_on_a_phone(shared_server, audit_result, open_url):
    page = open_url(
        f"{shared_server.url}/walkthrough?run={audit_result.run}&step=verdict", width=390, height=800
    )
    main = wait_until_rendered(page)
    assert main.locator(".va-step").bounding_box()["height"] >= 12
    assert main.evaluate("element => element.scrollWidth - element.clientWidth") == 0
    expect(page.locator(".st-key-next button:visible")).to_be_in_viewport(ratio=1)
