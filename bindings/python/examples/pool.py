from multiprocessing import Pool

from libsynapsys import Synapsys, open_output, print_to


def report() -> None:
    with open_output() as output, Pool(2, initializer=print_to(output)) as pool:
        pool.map(print, ["page 3 of 3"])


if __name__ == "__main__":
    worker = Synapsys()
    worker.register_progressive(report)
    worker.run_forever()
