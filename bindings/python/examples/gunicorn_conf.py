# gunicorn.conf.py, for an application that makes its worker and does not start it.
def post_worker_init(_: object) -> None:
    from app import worker

    worker.start()
