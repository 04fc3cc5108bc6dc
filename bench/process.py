"""What Linux knows about a gate's process."""

import asyncio
import re
import time
from pathlib import Path


def cpu_ms(pid: int) -> float:
    """User and system time of all threads, ended ones too, from the scheduler's nanosecond count.

    /proc/PID/stat counts in ticks of 10 ms, which is more than many whole rounds take.
    """
    clock = (~pid << 3) | 2  # What clock_getcpuclockid(3) returns.
    return time.clock_gettime_ns(clock) / 1e6


async def settled_cpu_ms(pid: int) -> float:
    """CPU time once the process has gone quiet, so that work put off until after a reply counts."""
    latest = cpu_ms(pid)
    for _ in range(40):
        await asyncio.sleep(0.05)
        earlier, latest = latest, cpu_ms(pid)
        if latest - earlier < 0.5:
            break
    return latest


def resident_mib(pid: int) -> float:
    return _status_mib(pid, "VmRSS")


def peak_mib(pid: int) -> float:
    return _status_mib(pid, "VmHWM")


def reset_peak(pid: int) -> None:
    Path(f"/proc/{pid}/clear_refs").write_text("5")


def _status_mib(pid: int, field: str) -> float:
    [kib] = re.findall(rf"{field}:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(kib) / 1024
