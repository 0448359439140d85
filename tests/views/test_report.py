import html
import json
import re
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
from playwright.sync_api import expect

from somwatch.demo import Pump
from somwatch.evaluate import backtest, evaluate
from somwatch.modelfile import load_model, save_model
from somwatch.times import SECOND
from somwatch.views.pages import Subject
from somwatch.views.report import report_machine
from tests.support.browser import MARKUP, fits_the_screen, visit
from tests.support.exports import save_csv
from tests.support.plant import changed, fit, healthy, with_sensor

QUIET = healthy(400, 1, sensors=4)
FAULTY = changed(QUIET, "s2", slice(350, None), by=12)
PHONE = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark"}
A4_BETWEEN_MARGINS = 186 / 25.4 * 96
WATCH_PRINTING = """addEventListener("beforeprint", () => (window.printed = {
  folded: document.querySelectorAll("details:not([open])").length,
  widths: [...document.querySelectorAll(".plot .main-svg:first-child")].map((s) => s.clientWidth),
}))"""


@pytest.fixture
def report(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        outcome = cli("report", *arguments, "-o", "report.html")
        assert outcome.code == code, outcome.err
        return tmp_path / "report.html"

    return run


def test_a_simulated_pump_s_fault_is_told_and_drawn_offline(browser, report, tmp_path):
    save_model(fit(Pump(1).run(4000)), tmp_path / "p101.somw")
    pump = Pump(2)
    save_csv("before.csv", pump.run(300))
    pump.start_fault("bearing_wear")
    save_csv("after.csv", pump.run(60))
    page_file = report("p101.somw", "before.csv", "after.csv")
    with visit(browser, page_file.as_uri(), offline=True) as page:
        expect(page.locator(".conclusion")).to_contain_text(re.compile(r"In alarm for .*", re.S))
        expect(page.locator(".conclusion")).to_contain_text(re.compile("vibration|bearing"))
        expect(page.locator("[data-score] .js-line")).to_have_count(2)
        expect(page.locator("[data-comparison]").first.locator(".js-line")).to_have_count(3)
        expect(page.locator("[data-atlas] .map")).to_have_count(2)
        expect(page.locator("[data-plane] .map")).to_have_count(7)
        for title in ("Data quality", "Calibration", "Sensitivity"):
            expect(page.get_by_role("heading", name=title)).to_be_visible()


def test_names_stay_text_on_a_phone(browser, marked_up_model, tmp_path):
    run = backtest(marked_up_model, replace(FAULTY, sensors=marked_up_model.sensors))
    (tmp_path / "report.html").write_text(report_machine(Subject(MARKUP), run, evaluate(run)))
    with visit(browser, (tmp_path / "report.html").as_uri(), **PHONE) as page:
        expect(page.locator("h1")).to_have_text(MARKUP)
        expect(page.locator(".conclusion")).to_contain_text(MARKUP)
        expect(page.locator("[data-comparison] .js-line").first).to_be_attached()
        assert page.locator("img").count() == 0
        assert fits_the_screen(page)
        cause = page.locator(".stacks td:last-child").first.bounding_box()
        assert cause["x"] + cause["width"] <= 360

        whole = shown_span(page)
        page.get_by_role("button", name="Zoom in").first.click()
        assert shown_span(page) == pytest.approx(whole / 2)
        page.get_by_role("button", name="Reset").first.click()
        assert shown_span(page) == whole


def shown_span(page):
    first, last = page.locator("[data-score] .plot").evaluate("plot => plot.layout.xaxis.range")
    return (datetime.fromisoformat(last) - datetime.fromisoformat(first)).total_seconds()


def test_it_names_its_inputs_keeps_the_plant_s_clock_and_prints_whole(
    browser, model, report, tmp_path
):
    save_model(model, tmp_path / "p1.somw")
    faults = np.concatenate([np.arange(start, start + 30) for start in range(120, 1200, 210)])
    save_csv("march.csv", changed(healthy(1200, 1, sensors=4), "s2", faults, by=12))
    page_file = report("p1.somw", "march.csv", "--timezone", "Asia/Tokyo")
    with visit(browser, page_file.as_uri(), color_scheme="dark") as page:
        for name in ("march.csv", "p1.somw", model.id, "Asia/Tokyo"):
            expect(page.locator(".inputs")).to_contain_text(name)
        expect(page.locator(".conclusion")).to_contain_text("last judged at 2025-01-02 04:59 JST")
        plot = page.locator("[data-score] .plot")
        assert plot.evaluate("plot => plot.data.at(-1).x[0]") == "2025-01-01T09:00:00.000"

        folded = page.locator("details:not([open])")
        assert folded.count() > 0
        page.evaluate(WATCH_PRINTING)
        page.pdf(format="A4")
        printed = page.evaluate("window.printed")
        assert printed["folded"] == 0
        assert len(printed["widths"]) == page.locator(".chart").count()
        assert max(printed["widths"]) < A4_BETWEEN_MARGINS
        assert folded.count() > 0
        page.emulate_media(media="print")
        expect(page.locator(".key").first).to_have_css("print-color-adjust", "exact")


def test_a_very_wide_machine_is_not_tried_sensor_by_sensor(model, report, tmp_path, monkeypatch):
    save_model(model, tmp_path / "p1.somw")
    save_csv("quiet.csv", QUIET)
    assert "Critical shift" not in report("p1.somw", "quiet.csv").read_text()
    monkeypatch.setattr("somwatch.api.reports._MOST_SENSORS_TO_TRY", 3)
    assert "Critical shift" in report("p1.somw", "quiet.csv").read_text()


def test_a_model_alone_claims_nothing_about_health(browser, model, report, tmp_path):
    save_model(model, tmp_path / "models" / "p1.somw")
    with visit(browser, report("models/p1.somw").as_uri()) as page:
        expect(page.locator(".conclusion:not(.ok)")).to_contain_text("says nothing")
        expect(page.locator(".map")).to_have_count(1 + 4)
    assert "1 model: " in report("models").read_text()
    assert "a model of 4 sensors" in report("models", "--machine", "p1").read_text()


def test_a_model_s_report_leads_with_its_fitness_and_owns_up_to_its_settings(cli, report, tmp_path):
    save_csv("history.csv", with_sensor(healthy(300, sensors=4), "label", 0))
    flags = "--running", "s0>10", "--driver", "s0", "--threshold", 9, "--ignore", "label"
    excluded = "--exclude", "2025-01-01T01:00..2025-01-01T01:10"
    assert cli("train", "history.csv", "-o", "p1.somw", *flags, *excluded).code == 0
    model = load_model(tmp_path / "p1.somw")
    page = html.unescape(report("p1.somw").read_text()).partition("<main>")[2]
    said = [
        model.summary.doubts[0],
        "Smallest shift",
        "nothing: a driver",
        "Excluded</dt><dd>2025-01-01 01:00",
        "Ignored</dt><dd>label",
        "while s0 is above 10",
        "the threshold of 9",
    ]
    assert sorted(said, key=page.index) == said


def test_a_fleet_has_one_overview_worst_first(browser, model, report, tmp_path):
    for name in ("calm", "deaf", "early", "silent", "worn"):
        save_model(model, tmp_path / "models" / f"{name}.somw")
    deaf = changed(QUIET, "s1", slice(100, None), to=np.nan)
    save_csv(
        "fleet.csv", calm=QUIET, deaf=deaf, early=QUIET.rows(slice(100)), stray=QUIET, worn=FAULTY
    )
    arguments = "models", "fleet.csv", "--machine-column", "pump", "--jobs", 1
    with visit(browser, report(*arguments, code=2).as_uri(), **PHONE) as page:
        expect(page.locator(".conclusion")).to_contain_text("1 of 6 machines in alarm")
        expect(page.locator(".overview .name")).to_have_text(["worn", "deaf", "early", "calm"])
        expect(page.locator(".conclusion")).to_contain_text("2 only partly seen. 1 stayed quiet")
        expect(page.get_by_text("Its data ends 5 h before the fleet's")).to_be_visible()
        expect(page.get_by_text("silent: It has a model")).to_be_visible()
        expect(page.locator(".sparkline")).to_have_count(4)
        expect(page.get_by_text('no model for machine "stray"')).to_be_visible()
        assert fits_the_screen(page)
    assert "<h1>worn</h1>" in report(*arguments, "--machine", "worn").read_text()


def test_a_failed_report_leaves_the_old_one_and_its_inputs(cli, model, report, tmp_path):
    save_model(model, tmp_path / "p1.somw")
    before = report("p1.somw").read_text()
    assert report("p1.somw", "absent.csv", code=2).read_text() == before
    assert "also an input" in cli("report", "p1.somw", "-o", "p1.somw").err


def test_a_year_is_under_ten_megabytes_and_keeps_its_peaks(model):
    year = healthy(525_600, 2, sensors=4)
    for start in range(500, len(year), 500):
        year.values[start : start + 30, start // 500 % 4] += 15
    spikes = [100_250, 400_250]
    year.values[spikes, 1] += [300, 900]
    run = backtest(model, year)
    page = report_machine(Subject("p1"), run, evaluate(run))
    assert len(run.alarms) > 1000
    assert len(page.encode()) < 10e6
    drawn = json.loads(html.unescape(re.search("data-score='(.*?)'", page)[1]))["score"]
    heights = dict(zip(drawn["times"], drawn["values"], strict=True))
    for step in spikes:
        peak = step + run.steps.score[step : step + 5].argmax()
        assert heights[year.times[peak] / SECOND] == pytest.approx(run.steps.score[peak], abs=1e-3)
