import asyncio

import aiorun

from libsynapsys import Synapsys

worker = Synapsys()


@worker.endless
async def ticker() -> None:
    try:
        while True:
            print("tick")
            await asyncio.sleep(0.5)
    finally:
        await asyncio.sleep(0.1)  # Close a connection, say.
        print("closed")


async def main() -> None:
    async with worker:
        await asyncio.Event().wait()  # Until SIGTERM cancels this task.


aiorun.run(main())
