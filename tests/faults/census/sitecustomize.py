"""On a gate's PYTHONPATH, this makes SIGUSR1 log what cannot be counted from outside the process.

It also joins a cgroup, if asked: memory that is taken before joining is not counted against the limit.
"""

import asyncio
import gc
import json
import os
import signal


def _count(*_):
    gc.collect()
    line = {"event": "census", "tasks": len(asyncio.all_tasks()), "objects": len(gc.get_objects())}
    os.write(2, json.dumps(line).encode() + b"\n")


signal.signal(signal.SIGUSR1, _count)
if "JOIN_CGROUP" in os.environ:
    with open(os.environ["JOIN_CGROUP"] + "/cgroup.procs", "w") as members:
        members.write(str(os.getpid()))
