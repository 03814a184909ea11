import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# Short jobs on tiny tables: the JVM's optimising compiler and generated code only slow them.
_SPARK = (
    "--master local[2] --driver-java-options '-XX:TieredStopAtLevel=1 -XX:+UseSerialGC' "
    "--conf spark.sql.shuffle.partitions=2 --conf spark.sql.codegen.wholeStage=false "
    "--conf spark.sql.catalogImplementation=in-memory "
    "--conf spark.sql.warehouse.dir={} pyspark-shell"
)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from urnlda.spark.session import job_session

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
        patch.setenv("PYSPARK_SUBMIT_ARGS", _SPARK.format(tmp_path_factory.mktemp("warehouse")))
        with job_session() as session:
            yield session


@pytest.fixture
def scratch():
    from urnlda.spark.scratch import Scratch

    return Scratch(None)
