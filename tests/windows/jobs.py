"""Serves until a line arrives on stdin, and then leaves the shutdown to the exit."""

import multiprocessing
import sys

from libsynapsys import Synapsys, open_output, print_to


def pool():
    with open_output() as output, multiprocessing.Pool(1, print_to(output)) as workers:
        workers.map(print, [1, 2])


def broken():
    raise KeyError("é")


async def waits(stop):
    await stop.wait_async()


if __name__ == "__main__":
    worker = Synapsys()
    worker.register_progressive(pool)
    worker.register_progressive(broken)
    worker.register_endless(waits)
    worker.start()
    sys.stdin.readline()
