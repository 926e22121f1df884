"""Prefect's API on an inherited loopback socket, until standard input closes.

Tying its life to a pipe means that it ends with its parent, even after `kill -9`.
"""

import asyncio
import os
import socket
import sys
import threading

from filelock import FileLock


def main(descriptor: int, ready: int, lock_file: str) -> None:
    import uvicorn
    from prefect.server.api.server import create_app

    server = uvicorn.Server(uvicorn.Config(create_app(ephemeral=True, final=True), log_level="error", lifespan="on"))

    def stop_with_parent() -> None:
        sys.stdin.buffer.read()
        server.should_exit = True
        threading.Event().wait(10)
        os._exit(1)

    async def serve() -> None:
        with FileLock(lock_file):  # two servers must not migrate one database at once
            serving = asyncio.create_task(server.serve([socket.socket(fileno=descriptor)]))
            while not (server.started or serving.done()):
                await asyncio.sleep(0.02)
        if server.started:
            os.write(ready, b"1")
        os.close(ready)
        await serving

    threading.Thread(target=stop_with_parent, daemon=True).start()
    asyncio.run(serve())
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
