"""What a project's own tests can count on. `manage.py test` runs them."""

import logging
import os
import re
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from io import StringIO
from unittest import mock

from asgiref.sync import sync_to_async
from django.contrib.auth.models import Permission, User
from django.core.management import CommandError, call_command
from django.db import OperationalError, close_old_connections, connection, transaction
from django.test import Client as Browser
from django.test import SimpleTestCase, TestCase, TransactionTestCase, modify_settings, tag
from django.urls import reverse
from django.utils import timezone

import jobyard
from jobyard import SyncClient, Worker, chain
from jobyard.django.hooks import Django
from jobyard.django.testing import advance_clock, checkpoints, drain, jobs, time_out
from jobyard.store.connect.database import not_migrated
from jobyard.testing import Trial, UnsafeReplay
from shop.elsewhere import imported
from shop.jobs import async_yard, order, order_async, order_exactly_once, order_in_child, yard
from shop.models import Order

with_real_url = SyncClient(os.environ["DATABASE_URL"])


def items():
    return set(Order.objects.values_list("item", flat=True))


def states(found):
    return [job.state for job in found]


class EitherKind:
    def setUp(self):
        assert jobs() == []
        assert items() == set()
        assert advance_clock(timedelta()) < timezone.now() + timedelta(hours=1)

    def test_a_message_rolls_back_with_its_transaction(self):
        waiter = yard.enqueue(order.bind("tea")).id
        with suppress(ValueError), transaction.atomic():
            yard.send(waiter, "approval", idempotency_key="k")
            raise ValueError
        sends = [yard.send(waiter, "approval", idempotency_key="k", conn=conn) for conn in (None, connection)]
        assert [sent.repeated for sent in sends] == [False, True]

    def test_a_job_gets_every_item_of_many_appends(self):
        @jobyard.job("gather", unique=jobyard.Unique(on_conflict="append"))
        def gather(ctx, numbers: list[int]):
            return len(numbers)

        yard.enqueue_many(gather.bind([n]) for n in range(110))
        assert [job.result for job in drain([gather])] == [110]

    def test_waits_are_skipped_or_timed_out_and_a_write_outside_a_checkpoint_is_found(self):
        @jobyard.job("reserve")
        def reserve(ctx, careless: bool = False):
            if careless:
                Order.objects.create(item=f"extra {Order.objects.count()}")
            ctx.wait(ctx.run("order", lambda: Order.objects.create(item=str(ctx.job_id)).pk))
            ctx.wait(ctx.sleep("cool-off", timedelta(days=1)))
            with suppress(TimeoutError):
                return ctx.wait(ctx.receive("approval", timeout=timedelta(days=1)))

        approved, late = (yard.enqueue(reserve.bind()).id for _ in range(2))
        assert [job.waits_for for job in drain([reserve], skip_sleeps=True)] == ["message"] * 2
        yard.send(approved, "approval", "yes")
        time_out(late, "approval")
        assert [(job.state, job.result) for job in drain([reserve])] == [("completed", "yes"), ("completed", None)]
        assert [each.state for each in checkpoints(late)] == ["completed", "completed", "timed_out"]
        Trial(reserve.bind(), check_replay=True, watch=items).send("approval").run_sync()
        assert len(items()) == 3
        with self.assertRaisesRegex(UnsafeReplay, "outside any checkpoint"):
            Trial(reserve.bind(True), check_replay=True, watch=items).run_sync()

    def test_a_wait_inside_atomic_rolls_back_the_writes_but_not_the_checkpoints(self):
        runs, charges = [], []

        @jobyard.job("hold")
        @transaction.atomic
        def hold(ctx):
            runs.append(Order.objects.create(item="held"))
            if len(runs) > 2:
                raise jobyard.Discard("It woke for nothing.")
            ctx.wait(ctx.run("charge", charges.append, 1))
            return ctx.wait(ctx.receive("approval"))

        sent = yard.enqueue(hold.bind())
        assert ([job.waits_for for job in drain([hold])], items()) == (["message"], set())
        yard.send(sent.id, "approval", "yes")
        assert ([job.result for job in drain([hold])], items(), charges) == (["yes"], {"held"}, [1])

    def test_a_job_rolls_back_with_its_transaction(self):
        with suppress(ValueError), transaction.atomic():
            yard.enqueue(order.bind("lost"))
            raise ValueError
        kept = with_real_url.enqueue(order.bind("kept"))
        assert [job.id for job in jobs()] == [kept.id]
        yard.cancel(kept.id)
        assert with_real_url.get(kept.id).state == "cancelled"
        assert yard.count_jobs(state="cancelled") == 1

    def test_every_kind_of_handler_is_drained(self):
        Order.objects.create(item="taken")
        steps = chain(order.bind("first").options(group="g", queue="urgent"), imported.bind())
        calls = order_in_child.bind("child"), order.bind("taken"), order_async.bind("async"), steps
        child, duplicate, *_ = yard.enqueue_many(calls)
        assert [job.id for job in drain() if job.state != "completed"] == [duplicate.id]
        assert items() == {"taken", "first", "async", "async again", "child", "child again"}
        assert (yard.result(child.id, timeout=None) == os.getpid()) == connection.in_atomic_block

    def test_what_a_handler_logs_is_kept_under_djangos_logging(self):
        @jobyard.job("shop.speak")
        def speak(ctx):
            logging.getLogger("shop").info("Packed.")

        sent = yard.enqueue(speak.bind())
        drain([speak])
        assert [line.text for each in yard.get_logs(sent.id) for line in each.lines] == ["Packed."]

    def test_a_handler_that_rolls_back_is_retried_when_the_clock_has_moved(self):
        yard.enqueue(order_exactly_once.bind("tea"))
        assert (states(drain()), items()) == (["retryable"], set())
        advance_clock(timedelta(hours=2))
        assert (states(drain()), items()) == (["completed"] * 2, {"tea", "tea again"})


class InATransaction(EitherKind, TestCase):
    async def test_an_async_test_enqueues_and_drains(self):
        sent = await async_yard.enqueue(order_async.bind("tea"))
        assert (await async_yard.get(sent.id)).state == "available"
        assert states(await sync_to_async(drain)()) == ["completed"] * 2

    def test_middleware_that_closes_old_connections_leaves_the_tests_alone(self):
        @contextmanager
        def django_connections(ctx):
            close_old_connections()
            yield

        yard.enqueue(order.bind("tea"))
        assert states(drain(Worker(jobs=[order], middleware=[django_connections]))) == ["completed"]
        Trial(order.bind("jam"), worker=Worker(jobs=[order])).run_sync()
        assert items() == {"tea", "jam"}

    def test_the_advice_to_migrate_names_the_database(self):
        assert Django().migrate_command == "manage.py migrate"
        with mock.patch("jobyard.django.conf.alias", return_value="jobs"):
            assert str(not_migrated("jobyard")).endswith("Run: manage.py migrate --database jobs")

    def test_schedules_fire_only_when_asked_for(self):
        drain()
        assert yard.schedules.list() == []
        drain(schedules=True)
        now = timezone.now()
        advance_clock(datetime(now.year + 1, 1, 1, tzinfo=UTC) - now)
        drain(schedules=True)
        assert items() == {"fireworks"}


class WithCommits(EitherKind, TransactionTestCase):
    serialized_rollback = True  # Then flush sends no signal.

    def test_a_script_can_enqueue_again_after_a_cut(self):
        with self.assertRaisesMessage(OperationalError, "terminating connection"), connection.cursor() as cursor:
            cursor.execute("SELECT pg_terminate_backend(pg_backend_pid())")
        yard.enqueue(order.bind("tea"))
        assert states(jobs()) == ["available"]

    @modify_settings(INSTALLED_APPS={"remove": "django.contrib.messages"})
    def test_commands_use_the_test_database(self):
        sent, printed = yard.enqueue(order.bind("tea")), StringIO()
        call_command("jobyard", "jobs", "list", "--json", stdout=printed)
        assert str(sent.id) in printed.getvalue()
        with self.assertRaisesMessage(CommandError, "not a job id"):
            call_command("jobyard", "jobs", "cancel", "nonsense")


@tag("alone")
class WithNoDatabase(SimpleTestCase):
    """When only these run, the runner makes no test database, and the settings still name the real one."""

    def test_nothing_reaches_a_database(self):
        for client in (yard, with_real_url):
            for use in (lambda each: each.enqueue(order.bind("tea")), lambda each: each.pause("default")):
                with self.assertRaisesMessage(AssertionError, "not allowed in SimpleTestCase"):
                    use(client)

    def test_no_command_reaches_the_real_one(self):
        with self.assertRaisesMessage(CommandError, "must not use the real one"):
            call_command("jobyard", "queues", "pause", "default")


class TheConsole(TestCase):
    def signed_in(self, **about):
        browser = Browser(enforce_csrf_checks=True)
        browser.user = User.objects.create_user("pat", **about)
        browser.force_login(browser.user)
        return browser

    def test_only_staff_get_in(self):
        assert reverse("jobyard:console") == "/ops/jobs/"
        for browser in (self.client, self.signed_in(is_superuser=True)):
            for page in ("", "jobs", "metrics", "static/base.css"):
                assert browser.get(f"/ops/jobs/{page}")["Location"] == f"/admin/login/?next=/ops/jobs/{page}"
            assert browser.get("/ops/jobs/", headers={"HX-Request": "true"}).status_code == 401
            self.assertContains(browser.post("/ops/jobs/queues/pause?queue=a"), "nothing was changed", status_code=403)

    def test_staff_read_every_page(self):
        browser, sent = self.signed_in(is_staff=True), yard.enqueue(order.bind("jasmine"))
        pages = set(re.findall(r'href="(/ops/jobs/[a-z-]+)"', browser.get("/ops/jobs/").text))
        assert "/ops/jobs/dead-letters" in pages
        assert {page: browser.get(page).status_code for page in pages} == dict.fromkeys(pages, 200)
        self.assertContains(browser.get(f"/ops/jobs/jobs/{sent.id}"), "jasmine")
        self.assertContains(browser.get("/ops/jobs/jobs/export?format=csv"), "jasmine")
        assert browser.get("/ops/jobs/ojs/v1/queues").status_code == 404

    def test_acting_needs_the_permission_and_our_own_page(self):
        browser, sent = self.signed_in(is_staff=True), yard.enqueue(order.bind("tea"))

        def cancel(site):
            address = f"/ops/jobs/jobs/{sent.id}/cancel?confirmed=yes"
            return browser.post(address, {"reason": "x"}, headers={"Sec-Fetch-Site": site}).status_code

        assert cancel("same-origin") == 403
        browser.user.user_permissions.add(Permission.objects.get(content_type__app_label="jobyard"))
        assert cancel("cross-site") == 403
        assert states(jobs()) == ["available"]
        assert cancel("same-origin") == 303
        assert states(jobs()) == ["cancelled"]
