"""Runs in a pod: asks the gate for one turn after another, and prints how each was served."""

import json
import os
import time
import urllib.request

request = urllib.request.Request(
    os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages",
    json.dumps(
        {
            "model": os.environ["ANTHROPIC_MODEL"],
            "max_tokens": 64,
            "messages": [{"role": "user", "content": "Go."}],
        }
    ).encode(),
    {"content-type": "application/json", "anthropic-version": "2023-06-01"},
)
while True:
    try:
        with urllib.request.urlopen(request) as response:
            json.load(response)
            print(response.headers["x-gateway-route-source"])
    except Exception as error:
        print("failed", error)
    time.sleep(0.05)
