import asyncio
import inspect


async def until(condition, seconds=30):
    """Polls `condition`, plain or async, and returns its first true value."""
    async with asyncio.timeout(seconds):
        while True:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.01)
