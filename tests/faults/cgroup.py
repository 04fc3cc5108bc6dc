"""A memory limit that the kernel enforces."""

import os
import re
from contextlib import contextmanager
from pathlib import Path


def own():
    """This process's memory cgroup. One made inside it stays under whatever limits already apply."""
    lines = Path("/proc/self/cgroup").read_text()
    if version_1 := re.search(r"(?m)^\d+:memory:(.*)", lines):
        return Path(f"/sys/fs/cgroup/memory{version_1[1]}")
    return Path("/sys/fs/cgroup" + re.search(r"(?m)^0::(.*)", lines)[1])


@contextmanager
def limited(parent, limit):
    group = parent / f"advisor-gate-overload-{os.getpid()}"
    group.mkdir()
    try:
        version_1 = group / "memory.limit_in_bytes"
        (version_1 if version_1.exists() else group / "memory.max").write_text(str(limit))
        yield group
    finally:
        group.rmdir()


def peak_rss_mib(pid):
    """The cgroup's own peak would also count the page cache, which the kernel can take back."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) // 1024
