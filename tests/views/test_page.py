import re
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from somwatch.demo.plant import Plant, train_models
from somwatch.modelfile import save_model
from somwatch.times import HOUR, SECOND
from tests.support.browser import MARKUP, fits_the_screen, visit
from tests.support.daemon import Clock, as_rows, daemon_in_thread
from tests.support.plant import START, changed, healthy

ONE_MODEL = 'machines: {"*": {model: pump.somw}}\n'
QUIET = healthy(100, 1, sensors=4)
IN_ALARM = re.compile("Critical|Warning")
FAULTY = changed(QUIET, "s2", slice(60, None), by=12)


@pytest.fixture
def folder(model, tmp_path):
    save_model(model, tmp_path / "pump.somw")
    return tmp_path


def serving(folder, config, now=QUIET.times[-1]):
    """A daemon to which the readings are new."""
    clock = Clock()
    clock.advance((int(now) - clock()) / SECOND)
    return daemon_in_thread(folder, config, clock=clock)


def refresh(page):
    """Have the page poll now, as it does when its tab comes back."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_a_fault_of_the_demo_appears_is_judged_and_its_repeat_stays_quiet(browser, tmp_path):
    train_models(tmp_path)
    plant = Plant(START, tell=lambda story: None)
    with (
        serving(tmp_path, "serve: {models: .}", START) as daemon,
        visit(browser, daemon.url + "/", failed_requests=True) as page,
    ):

        def play(steps):
            send([block for _ in range(steps) for block in plant.step().items()])

        def send(blocks):
            daemon.clock.advance((int(blocks[-1][1].times[-1]) - daemon.clock()) / SECOND)
            rows = [row for machine, readings in blocks for row in as_rows(machine, readings)]
            assert daemon.post("/api/v1/readings", rows).json["rejected"] == 0

        states = page.locator(".fleet .badge:first-child")
        expect(states).to_have_text(["No data"] * 4)
        send(list(plant.run_healthy(240).items()))
        refresh(page)
        expect(states).to_have_text(["Normal"] * 4)

        play(44)  # p101's bearing wears, and p102's valve is partly closed
        expect(states).to_have_text([IN_ALARM, IN_ALARM, "Normal", "Normal"])
        page.get_by_role("link", name="p102").click()
        expect(page.locator(".conclusion")).to_contain_text("In alarm for")
        expect(page.locator(".conclusion")).to_contain_text(re.compile("flow|discharge_pressure"))
        expect(page.locator(".history > .chart .js-line")).to_have_count(2)
        expect(page.locator(".map .trail circle")).to_be_visible()
        expect(page.locator(".sensors tbody tr")).to_have_count(7)
        expect(page.locator(".events article")).to_have_count(1)
        with page.expect_download() as download:
            button(page, "Readings").click()
        assert "discharge_pressure" in download.value.path().read_text()
        assert re.fullmatch(r"p102_20\d\d-.*\.csv", download.value.suggested_filename)

        play(60)  # the valve has been open again for a while
        refresh(page)
        button(page, "Normal").click()
        page.get_by_label("Note", exact=True).fill(MARKUP)
        button(page, "Confirm").click()
        button(page, "Do it anyway").click()  # the alarm was critical
        expect(page.locator(".events q")).to_have_text(MARKUP)
        play(30)  # and is closed as before
        refresh(page)
        assert daemon.metric("somwatch_alarms_total", machine="p102") == 1
        expect(page.locator(".conclusion h2")).to_have_text("Normal")

        button(page, "Undo").click()
        button(page, "Fault").click()
        page.get_by_label("Name of the fault").fill("throttled")
        button(page, "Confirm").click()
        expect(page.locator(".events .badge.given")).to_have_text("Fault: throttled")
        play(90)  # the script starts over
        refresh(page)
        expect(page.locator(".conclusion")).to_contain_text("resembles throttled")


def test_a_thousand_machines_are_searched_and_opened_by_keyboard(browser, folder):
    quiet = (n for n in range(1000) if n not in (700, 900))
    last = {n: slice(1) if n == 999 else slice(-1, None) for n in quiet}
    rows = [row for n in last for row in as_rows(f"p{n}", QUIET.rows(last[n]))]
    with serving(folder, ONE_MODEL) as daemon:
        daemon.post("/api/v1/readings", rows)
        daemon.send("p700", FAULTY.rows(slice(1, None)))
        daemon.send("p900", changed(QUIET, "s1", to=np.nan).rows(slice(1, None)))
        with visit(browser, daemon.url + "/") as page:
            links = page.locator(".fleet a")
            expect(page.get_by_text("100 of 1000 shown")).to_be_visible()
            assert links.all_inner_texts()[:4] == ["p700", "p999", "p900", "p0"]

            links.nth(4).focus()
            daemon.send("p999", FAULTY.rows(slice(1, None)))
            refresh(page)
            expect(page.locator(".fleet .badge:first-child", has_text=IN_ALARM)).to_have_count(2)
            expect(page.get_by_role("link", name="p1", exact=True)).to_be_focused()

            page.get_by_role("searchbox").press_sequentially("DEAD s1")
            expect(links).to_have_text(["p900"])
            page.keyboard.press("Tab")
            page.keyboard.press("Enter")
            expect(page.locator(".conclusion")).to_contain_text("s1 is dead")

            page.go_back()
            page.get_by_role("searchbox").fill("")
            links.nth(80).scroll_into_view_if_needed()
            name, place = links.nth(80).inner_text(), page.evaluate("scrollY")
            links.nth(80).click()
            expect(page.locator("h1")).to_have_text(name)
            page.go_back()
            expect(page.get_by_role("link", name=name, exact=True)).to_be_focused()
            assert page.evaluate("scrollY") == place > 0

            page.get_by_role("searchbox").fill("P70")
            expect(links.first).to_have_text("p700")
            page.keyboard.press("Enter")
            expect(page.locator("h1")).to_have_text("p70")


def drawn(page, chart):
    """The values of a chart's last line."""
    plot = page.locator(".history .plot").nth(chart)
    expect(plot.locator(".js-line").first).to_be_attached()
    return plot.evaluate("plot => plot.data.at(-1).y")


def test_an_alert_s_link_opens_on_its_sensor_and_time_long_after_the_alarm(browser, folder):
    readings = changed(healthy(1500, 1, sensors=4), "s2", slice(100, 140), by=40)
    with serving(folder, ONE_MODEL, readings.times[-1]) as daemon:
        daemon.send("p1", readings.rows(np.r_[:1300, 1400:1500]))
        link = f"{daemon.url}/#/machine/p1?event={daemon.events()[-1]['id']}"
        with visit(browser, link) as page:
            expect(page.locator(".linked")).to_contain_text("and ended on")
            expect(page.locator(".history figcaption strong").first).to_have_text("s2")
            assert max(drawn(page, 1)) == pytest.approx(readings.values[100:140, 2].max())
            expect(page.locator(".blamed")).to_have_count(0)

            button(page, "Day").click()
            button(page, "s1").click()
            expect(page.locator(".history figcaption strong").first).to_have_text("s1")
            page.wait_for_function("document.querySelectorAll('.plot')[1].data.at(-1).y[1300]")
            assert drawn(page, 1).count(None) == 1
            with page.expect_request("**/history?from=*") as zoomed:
                button(page, "Zoom in").first.click()
            asked = parse_qs(urlsplit(zoomed.value.url).query)
            assert float(asked["to"][0]) - float(asked["from"][0]) == pytest.approx(12 * 3600)


def test_an_alarm_is_answered_once_however_impatient_the_hands(browser, folder):
    with serving(folder, ONE_MODEL) as daemon:
        for name in ("p1", "p2"):
            daemon.send(name, FAULTY)
        other = daemon.get("/api/v1/events?machine=p2").json[0]["id"]
        daemon.post(f"/api/v1/events/{other}/verdict", {"verdict": "fault", "name": "Worn seal"})
        with visit(browser, daemon.url + "/#/machine/p1") as page:
            expect(page.locator(".blamed th")).to_have_text(["s2"])
            for label, undo in (("Acknowledge", "Unacknowledge"), ("Shelve", "Unshelve")):
                button(page, label).click()
                button(page, "Confirm").click()
                expect(button(page, undo)).to_be_visible()
                assert daemon.machine("p1")["open_events"][0][f"{label.lower()}d"]

            button(page, "Fault").click()
            expect(page.locator("#faults option")).to_have_attribute("value", "Worn seal")
            page.get_by_label("Name of the fault").fill("worn SEAL")
            with page.expect_download():
                button(page, "Readings").click()
            expect(button(page, "Confirm")).to_be_enabled()
            page.get_by_label("Name of the fault").press("Enter")
            expect(page.locator(".events article")).to_be_focused()
            page.keyboard.press("Enter")

            button(page, "Start maintenance").dblclick()
            button(page, "End maintenance").click()
            page.get_by_label("Reason").press("Enter")
            expect(button(page, "End maintenance")).to_be_enabled()
            expect(page.locator('[data-key="maintenance"]')).to_be_focused()
            page.keyboard.press("Enter")
            with page.expect_response("**/map"):
                refresh(page)
            expect(page.locator(".events .badge.given")).to_have_text("Fault: Worn seal")
            assert len(daemon.machine("p1")["maintenance"]) == 1


def test_a_new_probe_is_muted_and_then_rebaselined(browser, folder):
    readings = changed(healthy(400, 1, sensors=4), "s2", slice(60, None), by=12)
    with serving(folder, ONE_MODEL, readings.times[-1]) as daemon:
        daemon.send("p1", readings)
        with visit(browser, daemon.url + "/#/machine/p1", timezone_id="Asia/Tokyo") as page:
            button(page, "Mute a sensor").click()
            page.get_by_label("Sensor to mute").select_option("s2")
            button(page, "Confirm").click()
            expect(page.locator('.sensors [data-key="s2"]')).to_contain_text("muted")
            button(page, "Unmute").click()

            button(page, "Rebaseline").click()
            page.get_by_label("Sensor to rebaseline").select_option("s2")
            page.get_by_label("Since").fill("2025-01-01T10:05")
            button(page, "Confirm").click()
            expect(page.get_by_role("status")).to_contain_text("s2")
            [done] = daemon.machine("p1")["rebaselines"]
            assert (done["since"], done["sensors"]) == ("2025-01-01T01:05:00Z", ["s2"])
            button(page, "Undo rebaseline").click()
            expect(page.get_by_text("New normal for")).to_be_hidden()


def test_a_machine_whose_gateways_disagree_on_the_time_is_not_normal(browser, folder):
    with serving(folder, ONE_MODEL) as daemon:
        daemon.send("p1", QUIET.select(["s0", "s1"]))
        daemon.send("p1", QUIET.rows(slice(-3)).select(["s2", "s3"]))
        with visit(browser, daemon.url + "/") as page:
            row = page.locator('[data-key="p1"]')
            expect(row).to_contain_text("the times of s2, s3 are always 3 min behind the others")
            expect(button(page, "1 Clocks differ")).to_be_visible()
            expect(button(page, "0 Normal")).to_be_visible()


def test_machines_that_no_replica_may_have_are_named(browser, folder):
    with serving(folder, ONE_MODEL.replace("*", "p*")) as daemon:
        daemon.daemon.fleet.unassigned = lambda: ["p7"]
        with visit(browser, daemon.url + "/") as page:
            expect(page.locator('[data-key="p7"]')).to_contain_text("no reading has arrived yet")
            daemon.daemon.feeds.never_heard = list  # another replica has joined
            refresh(page)
            expect(page.get_by_text("or never heard from: p7")).to_be_visible()


def test_the_fleet_s_lists_hide_nothing(browser, folder):
    deaf = changed(FAULTY, "s1", slice(10, None), to=np.nan)
    hours = np.arange(600)
    wearing = changed(healthy(600, 2, 4, HOUR, START - 600 * HOUR), "s3", by=hours / 200)
    with serving(folder, ONE_MODEL.replace("*", "p*")) as daemon:
        for name, readings in {"pømpé": QUIET, "p1": FAULTY, "p2": FAULTY, "p3": deaf}.items():
            daemon.send(name, readings)
        daemon.send("p4", wearing)
        daemon.send("p5", QUIET.rows(slice(50)))
        daemon.send("p5", QUIET.rows(slice(50, None)).select(["s0"]))
        first = daemon.get("/api/v1/events?machine=p1").json[0]["id"]
        daemon.post(f"/api/v1/events/{first}/verdict", {"verdict": "fault", "name": "Cavitation"})
        daemon.send("stranger", QUIET)
        with visit(browser, daemon.url + "/") as page:
            links = page.locator(".fleet a")
            expect(page.locator(".group")).to_contain_text("3 machines deviate together in s2")
            expect(page.get_by_text("not watched: stranger (100)")).to_be_visible()
            expect(page.locator('[data-key="p4"] .badge:first-child')).not_to_have_text("Normal")
            expect(page.locator('[data-key="p4"]')).to_contain_text("say nothing of the present")
            expect(page.locator('[data-key="p5"]')).to_contain_text(re.compile("Partial.*s1 is"))
            page.get_by_role("searchbox").fill("POMPE")
            expect(links).to_have_text(["pømpé"])
            page.get_by_role("searchbox").fill("cavitation p1")
            expect(links).to_have_text(["p1"])
            page.get_by_role("searchbox").fill("")
            button(page, "2 Sensor fault").click()
            expect(links).to_have_text(["p3", "p5"])

            page.get_by_role("link", name="Events").click()
            page.get_by_label("Sensor").fill("s2")
            page.keyboard.press("Enter")
            expect(page.locator(".tile").first).to_have_text("3 Events")
            page.get_by_label("Verdict").select_option("fault")
            expect(page.locator(".events strong")).to_have_text([re.compile("^p1: s2")])
            page.get_by_label("To", exact=True).fill("2024-12-30")
            expect(page.locator(".tile").first).to_have_text("0 Events")

            page.get_by_role("link", name="Watch list").click()
            expect(page.locator(".watch a")).to_have_text(["p4: s3"])
            page.locator(".watch a").click()
            expect(page.locator(".history figcaption").first).to_contain_text("s3actual less")


def test_names_and_notes_stay_text_on_a_phone(browser, marked_up_model, tmp_path):
    save_model(marked_up_model, tmp_path / "pump.somw")
    name = "<b>P 1/ü?#%"
    phone = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark"}
    with serving(tmp_path, ONE_MODEL) as daemon:
        daemon.send(name, replace(FAULTY, sensors=marked_up_model.sensors))
        with visit(browser, f"{daemon.url}/#/machine/{quote(name, safe='')}", **phone) as page:
            expect(page.locator("h1")).to_contain_text(name)
            expect(page.locator(".conclusion")).to_contain_text(MARKUP)
            page.get_by_label("Reason").fill(MARKUP)
            with page.expect_response("**/map"):  # a poll must not wipe what was typed
                refresh(page)
            button(page, "Start maintenance").click()
            expect(page.get_by_text("Not scored from")).to_contain_text(MARKUP)
            assert daemon.machine(name)["status"] == "maintenance"
            assert page.locator("img").count() == 0
            assert fits_the_screen(page)
            button(page, "End maintenance").click()
            expect(button(page, "Start maintenance")).to_be_visible()

            page.get_by_role("link", name="Fleet").click()
            expect(page.locator(".story")).to_contain_text(MARKUP)
            assert fits_the_screen(page)


def test_tokens_are_asked_for_when_they_are_needed(browser, folder):
    for role in ("read", "admin"):
        (folder / role).write_text(f"the-{role}-token-of-this-test")
    config = (
        ONE_MODEL.replace("*", "p1") + "serve: {tokens: {read: {file: read}, admin: {file: admin}}}"
    )
    with (
        daemon_in_thread(folder, config) as daemon,
        visit(browser, daemon.url + "/#/machine/p1", failed_requests=True) as page,
    ):

        def answer(question, token):
            expect(page.locator("dialog[open]")).to_contain_text(question)
            page.get_by_label("Token", exact=True).fill(token)
            page.keyboard.press("Enter")

        answer("Enter the read token", "a guess")
        answer("does not allow reading", "the-read-token-of-this-test")
        expect(page.locator(".conclusion")).to_contain_text("no reading has arrived yet")
        page.reload()
        button(page, "Start maintenance").click()
        answer("Enter the admin token", "a guess")
        expect(page.locator("dialog[open]")).to_contain_text("That is not the admin token")
        with page.expect_response("**/machines/p1") as reading:
            refresh(page)
        assert reading.value.ok
        answer("That is not the admin token", "the-admin-token-of-this-test")
        expect(page.locator(".conclusion h2")).to_have_text("Maintenance")
        assert page.evaluate("localStorage.length") == 0
        button(page, "Forget token").click()
        expect(page.locator("dialog[open]")).to_contain_text("Enter the read token")


@contextmanager
def proxy(prefix, upstream):
    """Serve what the client `upstream[0]` gets under `prefix`, or 502 while it gets nothing."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            try:
                status, text, headers = upstream[0].get(self.path.removeprefix(prefix))
            except OSError:
                status, text, headers = 502, "Bad gateway", {}
            self.send_response(status)
            self.send_header("Content-Type", headers.get("Content-Type", "text/plain"))
            self.end_headers()
            self.wfile.write(text.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{prefix}/"
        finally:
            server.shutdown()


def test_behind_a_prefix_it_shows_stale_data_and_a_lost_daemon(browser, folder):
    upstream = []
    with proxy("/plant/monitor", upstream) as url, ExitStack() as first_run:
        daemon = first_run.enter_context(serving(folder, ONE_MODEL))
        upstream[:] = [daemon]
        daemon.send("p1", QUIET)
        with visit(browser, url + "#/machine/p1", failed_requests=True) as page:
            expect(page.locator(".conclusion h2")).to_have_text("Normal")
            expect(page.locator(".chart .js-line").first).to_be_attached()

            daemon.clock.advance(600)
            refresh(page)
            expect(page.locator(".conclusion h2")).to_have_text("No data")
            expect(page.locator(".conclusion")).to_contain_text(re.compile(r"arrived 1\d min ago"))
            expect(page.locator(".sensors.stale")).to_be_visible()

            first_run.close()
            refresh(page)
            expect(page.locator("#problems")).to_contain_text("The daemon does not answer")
            expect(page.locator("main.stale")).to_be_visible()

            with serving(folder, ONE_MODEL) as upstream[0]:
                expect(page.locator("#connection")).to_have_text("Live")
                expect(page.locator("#problems")).to_be_empty()
                page.goto(url + "#/machine/p2")
                expect(page.locator("#problems")).to_contain_text('"p2" is not being watched')


def test_only_the_page_s_own_files_are_served(folder):
    with serving(folder, ONE_MODEL) as daemon:
        assert "default-src 'self'" in daemon.get("/").headers["Content-Security-Policy"]
        assert daemon.get("/static/app.js").headers["Content-Type"].startswith("text/javascript")
        for path in ("routes.py", "absent.js", "..%2Fstatic%2Fapp.js"):
            assert daemon.get(f"/static/{path}").status == 404
