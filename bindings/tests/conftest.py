from harness.binding_fixtures import core, launch, shell  # noqa: F401
from harness.state_home import state_home  # noqa: F401
