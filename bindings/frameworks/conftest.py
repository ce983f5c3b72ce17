from collections.abc import Iterator

import pytest

from harness.binding_fixtures import core, launch, shell  # noqa: F401
from harness.postgres import Database, Postgres, run_postgres
from harness.state_home import state_home  # noqa: F401


@pytest.fixture(scope="session")
def postgres_server() -> Iterator[Postgres]:
    with run_postgres() as server:
        yield server


@pytest.fixture
def postgres(postgres_server: Postgres) -> Database:
    """An empty database for this test alone."""
    return postgres_server.create_database()
