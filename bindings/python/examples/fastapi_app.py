import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Response

from libsynapsys import Synapsys

worker = Synapsys()


@worker.endless
async def ticker() -> None:
    while True:
        print("tick")
        await asyncio.sleep(0.5)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with worker:
        yield


app = FastAPI(lifespan=lifespan)


@app.get("/health")
def health() -> Response:
    return Response(status_code=200 if worker.status()["connected"] else 503)
