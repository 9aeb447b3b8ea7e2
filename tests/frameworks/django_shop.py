"""A Django project in one file. Django's settings are global, so it runs in processes of its own."""

import os
import sys
from contextlib import contextmanager

import django
from django.conf import settings
from django.db import close_old_connections, connection, connections, models, transaction
from django.http import HttpResponse
from django.test import Client
from django.urls import path
from psycopg.conninfo import conninfo_to_dict

from jobyard import InvalidInput, Retry, SyncClient, Worker, job
from tests.support import seconds

where = conninfo_to_dict(os.environ["JOBYARD_DATABASE_URL"])
default = {"NAME": where.pop("dbname"), "OPTIONS": where, "ATOMIC_REQUESTS": True}
settings.configure(
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["testserver"],
    SECRET_KEY="test",
    DATABASES={
        "default": {"ENGINE": "django.db.backends.postgresql", **default},
        "other": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"},
    },
)
django.setup()
yard = SyncClient()


class Order(models.Model):
    item = models.TextField()
    charges = models.IntegerField(default=0)

    class Meta:
        app_label = "shop"


@job("charge", retry=Retry(backoff=[seconds(0)]))
def charge(ctx, order_id: int):
    if ctx.attempt == 1:
        ctx.wait(ctx.complete_in(connection))
    with transaction.atomic():
        Order.objects.filter(id=order_id).update(charges=models.F("charges") + 1)
        ctx.wait(ctx.complete_in(connection, "charged"))
        if ctx.attempt == 2:
            raise ValueError("before the commit")


def buy(request, item):
    order = Order.objects.create(item=item)
    yard.enqueue(charge.bind(order.id), conn=connection)
    if item == "sold-out":
        raise ValueError("after the enqueue")
    return HttpResponse(status=201)


@contextmanager
def django_connections(ctx):
    close_old_connections()
    try:
        yield
    finally:
        close_old_connections()


urlpatterns = [path("buy/<item>", buy)]
worker = Worker(jobs=[charge], middleware=[django_connections])

if __name__ == "__main__":
    with connection.schema_editor() as editor:
        editor.create_model(Order)
    print(*(Client(raise_request_exception=False).post(f"/buy/{item}").status_code for item in sys.argv[1:]))
    try:
        yard.enqueue(charge.bind(0), conn=connections["other"])
    except InvalidInput as error:
        print(error)
