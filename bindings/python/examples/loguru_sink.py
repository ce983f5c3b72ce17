import sys

from loguru import logger

from libsynapsys import Synapsys

# The default sink holds on to the stream that it found at import, which is not captured.
logger.remove()
logger.add(lambda line: print(line, end="", file=sys.stdout), format="{level} {message}")

worker = Synapsys()
worker.register_progressive(lambda: logger.info("page 3 of 3"), name="report")
worker.run_forever()
