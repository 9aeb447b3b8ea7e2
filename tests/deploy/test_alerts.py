"""The alert rules, evaluated by promtool on made-up series. test_stack.py shows that the real ones have these names."""

import json
import re

from jobyard.operations.verdicts import CAUSES
from tests.deploy.files import ALERTS, DASHBOARDS, RULES, SCRAPING, seconds_in
from tests.support.processes import ROOT
from tests.support.prometheus import promtool
from tests.test_docs import anchors

MINUTES = 90
# Each series's value while all is well. One that is text rises by that much a minute.
WELL = {
    **{f'jobyard_verdicts{{cause="{cause}"}}': 0 for cause in CAUSES},
    **{f'jobyard_schedules{{status="{status}"}}': 0 for status in ("broken", "late", "undeclared")},
    'jobyard_schedules{status="active"}': 4,
    'jobyard_schedules{status="paused"}': 1,
    "jobyard_database_up{}": 1,
    "jobyard_counts_stale{}": 0,
    "jobyard_groups_locked{}": 0,
    "jobyard_workflows_failed{}": 0,
    "jobyard_spans_dropped_total{}": 7,
    "jobyard_worker_healthy{}": 1,
    'up{job="jobyard-workers"}': 1,
    'up{job="something-else"}': 0,
} | {
    f'jobyard_{name}{{queue="{queue}"{state}}}': value
    for queue in ("mail", "reports")
    for name, state, value in (
        ("queue_jobs", ',state="available"', 20),
        ("queue_workers", "", 2),
        ("queue_paused", "", 0),
        ("queue_objective_seconds", "", 60),
        ("queue_unknown_type_jobs", "", 0),
        ("queue_oldest_age_seconds", "", 5),
        ("queue_arrivals_per_second", "", 10),
        ("queue_departures_per_second", "", 10),
        ("dead_letters", "", 0),
        ("jobs_completed_total", "", "600"),
        ("jobs_retried_total", "", "30"),
        ("jobs_failed_total", "", "0"),
    )
}


def verdict(cause):
    return {f'jobyard_verdicts{{cause="{cause}"}}': 1}


def mail(**values):
    return {f'jobyard_{name}{{queue="mail"}}': value for name, value in values.items()}


MAIL = {"queue": "mail"}
EACH = [{"instance": "a"}, {"instance": "b"}]
# The alert, what differs from WELL (None is an absent series), and the labels of each alert that must then fire.
TROUBLES = [
    ("GroupLocked", {"jobyard_groups_locked{}": 2}, [{}]),
    ("QueueHasNoWorker", verdict("no_worker") | mail(queue_workers=0), [MAIL]),
    ("QueueHasNoWorker", verdict("no_worker"), [{}]),
    ("WorkersQuiet", verdict("quiet") | mail(queue_workers=0), [MAIL]),
    ("UnknownJobType", mail(queue_unknown_type_jobs=3), [MAIL]),
    ("WorkflowFailed", {"jobyard_workflows_failed{}": 1}, [{}]),
    ("ScheduleNotFiring", {'jobyard_schedules{status="late"}': 1}, [{"status": "late"}]),
    ("ScheduleNotFiring", {'jobyard_schedules{status="broken"}': 1}, [{"status": "broken"}]),
    ("ScheduleUndeclared", {'jobyard_schedules{status="undeclared"}': 1}, [{}]),
    ("CountsStale", {"jobyard_counts_stale{}": 1}, [{}]),
    ("BacklogGrowing", verdict("growing") | mail(queue_oldest_age_seconds=90), [MAIL]),
    ("QueueSlow", verdict("slow") | mail(queue_oldest_age_seconds=90, queue_departures_per_second=20), [MAIL]),
    ("TypeFailing", verdict("type_failing"), [{}]),
    ("TypeSlower", verdict("type_slower"), [{}]),
    ("TypeSnoozing", verdict("type_snoozing"), [{}]),
    ("ArrivalsRose", verdict("arrivals_rose"), [{}]),
    ("ArrivalsStopped", verdict("arrivals_stopped"), [{}]),
    ("QueueFailing", verdict("failing") | mail(jobs_retried_total="300"), [MAIL]),
    ("WorkerStalled", verdict("stalled"), [{}]),
    ("HandlersOverdue", verdict("overdue"), [{}]),
    ("JobHung", verdict("hung"), [{}]),
    ("StatementRefused", verdict("refused"), [{}]),
    ("KeyLimitHoldsQueue", verdict("key_limit"), [{}]),
    ("BreakerOpen", verdict("breaker"), [{}]),
    ("TenantLimitHoldsJobs", verdict("tenant_limit"), [{}]),
    ("TenantBehind", verdict("tenant_behind"), [{}]),
    ("TenantPaused", verdict("tenant_paused"), [{}]),
    ("KeyPaused", verdict("key_paused"), [{}]),
    ("FlagsHoldJobs", verdict("flagged"), [{}]),
    ("GroupsHeldUp", verdict("held_up"), [{}]),
    ("WorkerLost", verdict("lost"), [{}]),
    ("DeadLetters", mail(dead_letters=3), [MAIL]),
    ("QueuePaused", mail(queue_paused=1, queue_workers=0, queue_unknown_type_jobs=3), [MAIL]),
    ("ConsoleUnreachable", {"jobyard_database_up{}": None}, [{}]),
    ("DatabaseUnreachable", {"jobyard_database_up{}": 0}, [{}]),
    ("WorkerUnreachable", {'up{job="jobyard-workers"}': 0}, [each | {"job": "jobyard-workers"} for each in EACH]),
    ("WorkerUnhealthy", {"jobyard_worker_healthy{}": 0}, EACH),
    ("OldTransaction", verdict("vacuum"), [{}]),
    ("SpansDropped", {"jobyard_spans_dropped_total{}": "5"}, [{}]),
]


def series(changes):
    """From each of two processes."""
    return [
        {
            "series": name.replace("{", f'{{instance="{each["instance"]}",'),
            "values": f"0+{value}x{MINUTES}" if isinstance(value, str) else f"{value}+0x{MINUTES}",
        }
        for name, value in (WELL | changes).items()
        for each in EACH
        if value is not None
    ]


def exactly(query, minute, alerts):
    labels = [",".join(f'{name}="{value}"' for name, value in alert.items()) for alert in alerts]
    samples = [{"labels": f"{{{each}}}", "value": 1} for each in labels]
    return {"expr": f"sum without (alertstate) ({query})", "eval_time": f"{minute}m", "exp_samples": samples}


def check(folder, *cases):
    shared = {"interval": "1m", "external_labels": SCRAPING["global"]["external_labels"]}
    (folder / "cases.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [shared | c for c in cases]}))
    promtool("test", "rules", folder / "cases.yml")


def test_no_alert_is_even_pending_while_all_is_well(tmp_path):
    check(tmp_path, {"input_series": series({}), "promql_expr_test": [exactly("ALERTS", MINUTES, [])]})


def test_each_trouble_fires_its_own_alert_and_no_other_once_it_has_lasted(tmp_path):
    assert {f"Jobyard{name}" for name, *_ in TROUBLES} == set(ALERTS)
    cases = []
    for name, changes, each in TROUBLES:
        rule = ALERTS[f"Jobyard{name}"]
        wait = int(seconds_in(rule["for"]) // 60)
        alerts = [{"alertname": rule["alert"], **rule["labels"], **labels} for labels in each]
        firing = 'ALERTS{alertstate="firing"}'
        checks = [exactly(firing, wait - 1, []), exactly(firing, wait + 2, alerts), exactly("ALERTS", wait + 2, alerts)]
        cases.append({"name": name, "input_series": series(changes), "promql_expr_test": checks})
    check(tmp_path, *cases)


def test_an_alert_links_to_its_queue_in_the_dashboard_and_the_console(tmp_path):
    alert = {
        "exp_labels": {"severity": "warning", "cause": "dead_letters", "queue": "mail"},
        "exp_annotations": {
            "summary": "mail has 3 dead letter(s)",
            "runbook_url": "http://localhost:9090/user/runbook.html#dead-letters",
            "dashboard_url": "http://localhost:3000/d/jobyard-queue?var-queue=mail",
            "console_url": "http://localhost:8080/dead-letters?queue=mail",
        },
    }
    expected = {"alertname": "JobyardDeadLetters", "eval_time": "5m", "exp_alerts": [alert]}
    check(tmp_path, {"input_series": series(mail(dead_letters=3)), "alert_rule_test": [expected]})


def test_every_verdict_of_the_console_has_an_alert_at_its_level():
    source = "".join(path.read_text() for path in (ROOT / "service/jobyard/operations/verdicts").glob("*.py"))
    levels = set(re.findall(r'Verdict\(\s*"(critical|warning)",\s*"(\w+)"', source))
    alerts = {(rule["labels"]["severity"], rule["labels"].get("cause")) for rule in ALERTS.values()}
    assert {cause for _, cause in alerts} - {None} == set(CAUSES)
    assert levels & alerts == levels != set()


def test_the_list_of_metrics_names_every_cause():
    [listed] = re.findall(r"The causes of verdicts are [^.]*", (ROOT / "docs/observability.md").read_text())
    assert set(re.findall(r"`(\w+)`", listed)) == set(CAUSES)


def test_every_alert_has_a_runbook_entry_a_dashboard_and_a_line_in_the_docs():
    headings, manual = anchors(ROOT / "docs/runbook.md"), (ROOT / "docs/deployment.md").read_text()
    for name, rule in ALERTS.items():
        links = rule["annotations"]
        assert links["runbook_url"].partition("#")[2] in headings, name
        assert re.search(r"/d/([\w-]+)", links["dashboard_url"])[1] in DASHBOARDS, name
        assert f"| `{name}` | {rule['labels']['severity']} | {rule['for']} |" in manual
