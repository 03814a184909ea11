"""A program that runs a job, and is killed with its JVM while it writes `recommendations`.

Its arguments are some SQL, as JSON, and then the job's. It must lead its own process group.
"""

import json
import os
import signal
import sys

from urnlda.cli import main
from urnlda.engines.session import job_session
from urnlda.engines.spark_catalog import SparkCatalog

overwrite, group = SparkCatalog._overwrite, os.getpid()


def kill(_):
    os.killpg(group, signal.SIGKILL)


def killed_in_a_later_task(catalog, table, run_id, frame):
    if "recommendations" in table:
        later_tasks = frame.sparkSession.range(2, numPartitions=2).mapInArrow(kill, frame.schema)
        frame = frame.union(later_tasks)  # With one core, the real rows' task has ended by then.
    overwrite(catalog, table, run_id, frame)


if __name__ == "__main__":
    SparkCatalog._overwrite = killed_in_a_later_task
    with job_session() as spark:
        for statement in json.loads(sys.argv[1]):
            spark.sql(statement)
        main(sys.argv[2:])
