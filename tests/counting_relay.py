"""Passes one TCP connection on to a server on loopback, and counts the bytes that the client sends."""

import contextlib
import socket
import threading


class CountingRelay:
    def __init__(self, endpoint):
        self.server, self.sent = ("127.0.0.1", int(endpoint.rpartition(":")[2])), 0
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.endpoint = f"tcp/127.0.0.1:{self.listener.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self.relay, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.listener.close()

    def relay(self):
        with self.listener.accept()[0] as client, socket.create_connection(self.server) as server:
            threading.Thread(target=self.pump, args=(server, client, False), daemon=True).start()
            self.pump(client, server, True)

    def pump(self, source, target, is_counted):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if is_counted:
                    self.sent += len(data)
                target.sendall(data)
