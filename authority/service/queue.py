"""The only module that knows DBOS: a durable queue in the authority's own database.

DBOS resumes a dead worker's jobs only when that worker returns under the same id. So each worker keeps a
heartbeat, and any worker that sees another's stop puts its jobs back on the queue.
"""

import logging
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer
from sqlalchemy import delete
from sqlmodel import Session, col, select

from authority.office import Office
from authority.service import jobs
from authority.service.policy import Policy
from authority.store.tables import Heartbeat
from protocol.errors import first_line

APPLICATION = "chainmark"
# Changes only with the workflow's steps, so that a new release finishes the jobs that an old one left.
VERSION = "1"
QUEUE = WORKFLOW = "verification"
POLL_SECONDS = 0.1
BEAT_SECONDS, DEAD_AFTER_BEATS = 1.0, 10

logger = logging.getLogger(__name__)


class JobQueue:
    def __init__(self, office: Office) -> None:
        logging.getLogger("dbos").setLevel(logging.WARNING)
        DBOS.migrate(_url(office))
        self._client = DBOSClient(
            system_database_engine=office.engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
        )

    def enqueue(self, session: Session, job_id: str) -> None:
        """In the caller's transaction, so that a job is queued exactly when it is accepted."""
        self._client.enqueue_in_transaction(
            session, {"queue_name": QUEUE, "workflow_name": WORKFLOW, "workflow_id": job_id}, job_id
        )


@contextmanager
def working(office: Office, policy: Policy, at_once: int) -> Iterator[None]:
    """Run jobs in this process until the block ends. Any still running then go to another worker."""

    # The database being away, or a key being out of place, is waited out.
    @DBOS.step(name="run", retries_allowed=True, max_attempts=10**6, max_interval_seconds=60)
    def run(job_id: str) -> None:
        jobs.run(office, policy, job_id)

    @DBOS.workflow(name=WORKFLOW)
    def verification(job_id: str) -> None:
        run(job_id)

    watch = _Watch(office)
    watch.beat()
    DBOS(
        config={
            "name": APPLICATION,
            "application_version": VERSION,
            "executor_id": watch.worker,
            "system_database_url": _url(office),
            "sys_db_pool_size": 5,
            "serializer": DBOSPortableJSONSerializer(),
            "log_level": "WARNING",
        }
    )
    DBOS.launch()
    DBOS.register_queue(QUEUE, worker_concurrency=at_once, polling_interval_sec=POLL_SECONDS)
    watch.start()
    try:
        yield
    finally:
        watch.stop()


class _Watch(threading.Thread):
    """Time is told in this worker's own beats: clocks need not agree, and a slow database slows all alike."""

    def __init__(self, office: Office) -> None:
        super().__init__(daemon=True)
        self.worker, self._office, self._stopping = secrets.token_hex(8), office, threading.Event()
        self._beats = 0
        self._seen: dict[str, tuple[int, int]] = {}

    def run(self) -> None:
        while not self._stopping.is_set():
            try:
                self.beat()
                self._adopt_orphans()
            except Exception as error:
                logger.warning("The heartbeat failed (%s).", first_line(error))
            self._stopping.wait(BEAT_SECONDS)

    def stop(self) -> None:
        self._stopping.set()
        self.join()
        self._forget([self.worker])

    def beat(self) -> None:
        with self._office.reading() as session, session.begin():
            session.merge(Heartbeat(worker=self.worker, beats=self._beats + 1))
        self._beats += 1

    def _adopt_orphans(self) -> None:
        # Listed before the beats are read, since a worker beats before it takes its first job.
        running = DBOS.list_workflows(status="PENDING", name=WORKFLOW, load_input=False, load_output=False)
        with self._office.reading() as session:
            beats = dict(session.exec(select(Heartbeat.worker, Heartbeat.beats)).all())
        self._seen = {
            worker: seen if (seen := self._seen.get(worker)) and seen[0] == count else (count, self._beats)
            for worker, count in beats.items()
        }
        if dead := [worker for worker, (_, at) in self._seen.items() if self._beats - at >= DEAD_AFTER_BEATS]:
            self._forget(dead)
        # One worker adopts, since a job that two put back might run twice.
        if self.worker == min(beats.keys() - dead, default=None):
            for workflow in running:
                if workflow.executor_id not in beats.keys() - dead:
                    DBOS.resume_workflow(workflow.workflow_id, queue_name=QUEUE)

    def _forget(self, workers: list[str]) -> None:
        with self._office.engine.begin() as connection:
            connection.execute(delete(Heartbeat).where(col(Heartbeat.worker).in_(workers)))


def _url(office: Office) -> str:
    url = office.engine.url
    return f"sqlite:///{url.database}" if url.get_backend_name() == "sqlite" else url.render_as_string(False)
