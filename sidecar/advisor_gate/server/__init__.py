"""The aiohttp side: handlers, upstream calls, holding and relaying."""
