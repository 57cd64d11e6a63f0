"""What the store must know of the tables that DBOS keeps beside its own: jobs hold copies of messages.

This is plain SQL, so that deleting is one transaction and works without the `workers` extra.
"""

from sqlalchemy import Connection, Engine, TableClause, column, inspect, select, table

from ..errors import BusyError
from .listing import starting_with

WORKFLOW = "swarm_job"
UNFINISHED = ("ENQUEUED", "PENDING")
_PAYLOADS = ("workflow_input", "workflow_output", "operation_outputs")  # No foreign key cascades to them.


def jobs_table(database: Engine | Connection) -> TableClause:
    names = "workflow_uuid", "name", "status", "executor_id", "queue_name", "queue_partition_key", "priority"
    schema = "dbos" if database.dialect.name == "postgresql" else None
    return table("workflow_status", *(column(name) for name in names), schema=schema)


def has_jobs_table(database: Engine | Connection) -> bool:
    jobs = jobs_table(database)
    return inspect(database).has_table(jobs.name, jobs.schema)


def conversations_with_jobs(connection: Connection, prefix: str) -> list[str]:
    if not has_jobs_table(connection):
        return []
    jobs = jobs_table(connection).c
    query = select(jobs.queue_partition_key).where(
        jobs.name == WORKFLOW, starting_with(jobs.queue_partition_key, prefix)
    )
    return list(connection.scalars(query.distinct()))


def replace_input(connection: Connection, job_id: str, inputs: str) -> None:
    payloads = table(
        "workflow_input", column("workflow_uuid"), column("inputs"), schema=jobs_table(connection).schema
    )
    connection.execute(payloads.update().where(payloads.c.workflow_uuid == job_id).values(inputs=inputs))


def delete_jobs(connection: Connection, conversation_id: str) -> int:
    if not has_jobs_table(connection):
        return 0
    jobs = jobs_table(connection)
    own = (jobs.c.name == WORKFLOW) & (jobs.c.queue_partition_key == conversation_id)
    waiting = select(jobs.c.workflow_uuid).where(own, jobs.c.status.in_(UNFINISHED))
    if job_id := connection.scalar(waiting.limit(1)):  # It would bring the conversation back.
        raise BusyError(f"Conversation {conversation_id!r} has job {job_id}. Wait for it, or cancel it.")
    ended = own & jobs.c.status.not_in(UNFINISHED)  # One may have been submitted since the look.
    for name in _PAYLOADS:
        payloads = table(name, column("workflow_uuid"), schema=jobs.schema)
        of_ended = payloads.c.workflow_uuid.in_(select(jobs.c.workflow_uuid).where(ended))
        connection.execute(payloads.delete().where(of_ended))
    return connection.execute(jobs.delete().where(ended)).rowcount
