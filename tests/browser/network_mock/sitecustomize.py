"""On a server's PYTHONPATH, logs and blocks each outbound connection and DNS query before it is made."""

import os
import sys
from pathlib import Path

LOCAL_HOSTS = (None, "localhost", "127.0.0.1", "::1", "0.0.0.0", "::")


def block_network(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        target = arguments[0].decode() if isinstance(arguments[0], bytes) else arguments[0]
        is_allowed = target in LOCAL_HOSTS
    elif event in ("socket.connect", "socket.sendto"):
        target = arguments[1]
        is_allowed = target[0] in LOCAL_HOSTS and target[1] == int(os.environ["MOCK_NETWORK_ALLOWED_PORT"])
    else:
        return
    if not is_allowed:
        with Path(os.environ["MOCK_NETWORK_LOG"]).open("a") as log:
            print(event, target, file=log)
        raise OSError(f"{event} to {target} is blocked by the network mock.")


sys.addaudithook(block_network)
