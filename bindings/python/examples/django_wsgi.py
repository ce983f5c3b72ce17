# wsgi.py: only a server imports it, so `migrate` and `shell` start no worker.
from django.core.wsgi import get_wsgi_application

from libsynapsys import StopSignal, Synapsys

application = get_wsgi_application()
worker = Synapsys()


@worker.endless
def ticker(stop: StopSignal) -> None:
    while not stop.wait(0.5):
        print("tick")


worker.start()
