import subprocess

from libsynapsys import StopSignal, Synapsys, open_output

worker = Synapsys()


@worker.endless
def ticker(stop: StopSignal) -> None:
    while not stop.wait(0.5):
        print("tick")


@worker.progressive
def report() -> None:
    with open_output() as output:
        subprocess.run("echo page 3 of 3", shell=True, stdout=output, check=True)


if __name__ == "__main__":
    worker.run_forever()
