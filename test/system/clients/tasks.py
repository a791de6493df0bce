"""A Celery application. Run as a script, it calls the worker and prints what came of it."""

import json
import os
import time

from celery import Celery
from kombu import Exchange, Queue

app = Celery("tasks", broker=os.environ["AMQP_URL"], backend="rpc://")
app.conf.update(
    task_acks_late=True,
    task_queues=[Queue("celery", Exchange("celery"), "celery", max_priority=9)],
    broker_transport_options={"confirm_publish": True},
    worker_prefetch_multiplier=2,
)


@app.task(name="add")
def add(a, b):
    return a + b


@app.task(name="flaky", bind=True)
def flaky(self):
    if self.request.retries < 2:
        raise self.retry(countdown=0.05)
    return self.request.retries


@app.task(name="broken")
def broken():
    raise ValueError("broken on purpose")


if __name__ == "__main__":
    while not app.control.ping(timeout=1, limit=1):
        time.sleep(0.1)
    # A worker holds a task that is not due, and raises its prefetch to make room for others.
    for _ in range(5):
        add.apply_async((0, 0), countdown=3600)
    calls = [add.apply_async((n, n), priority=n % 10) for n in range(30)]
    outcome = {
        "sum": sum(call.get() for call in calls),
        "chain": (add.s(1, 2) | add.s(10)).delay().get(),
        "retries": flaky.delay().get(),
        "error": str(broken.delay().get(propagate=False)),
        "held": [len(tasks) for tasks in app.control.inspect(timeout=60, limit=1).scheduled().values()],
    }
    app.control.shutdown()
    print(json.dumps(outcome))
