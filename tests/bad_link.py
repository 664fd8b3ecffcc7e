"""Two network namespaces, joined by a link that delays, reorders and loses packets.

Each end has a TUN device, and this process carries packets between them, so neither root nor netem is needed.
"""

import fcntl
import heapq
import os
import random
import select
import socket
import struct
import sys
import threading
import time

SERVER, STATION = "10.77.0.1", "10.77.0.2"
TUNSETIFF, SIOCSIFADDR, SIOCSIFNETMASK, SIOCSIFFLAGS = 0x400454CA, 0x8916, 0x891C, 0x8914


class BadLink:
    def __init__(self, delay, jitter, loss):
        self.delay, self.jitter, self.loss, self.lost = delay, jitter, loss, 0
        self.devices, self.is_closed = {}, False
        self.inbox, self.outbox = socket.socketpair(type=socket.SOCK_DGRAM)
        threading.Thread(target=self.carry, daemon=True).start()

    def end(self, address):
        """Options for `start` that put the program in a new namespace, in place of the last one with that address."""
        unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
        outbox = self.outbox.fileno()
        return {"through": [*unshare, sys.executable, __file__, str(outbox), address], "pass_fds": [outbox]}

    def carry(self):
        chance, in_flight = random.Random(0), []
        while not self.is_closed:
            wait = min(0.05, max(0, in_flight[0][0] - time.monotonic())) if in_flight else 0.05
            for ready in select.select([self.inbox, *self.devices.values()], [], [], wait)[0]:
                if ready is self.inbox:
                    address, (device,), *_ = socket.recv_fds(self.inbox, 64, 1)
                    self.devices[socket.inet_aton(address.decode())] = device
                elif (packet := os.read(ready, 65536)) and chance.random() < self.loss:
                    self.lost += 1
                else:
                    due = time.monotonic() + self.delay + chance.uniform(-self.jitter, self.jitter)
                    heapq.heappush(in_flight, (due, packet))
            while in_flight and in_flight[0][0] <= time.monotonic():
                packet = heapq.heappop(in_flight)[1]
                if packet[0] >> 4 == 4 and packet[16:20] in self.devices:
                    os.write(self.devices[packet[16:20]], packet)


if __name__ == "__main__":
    outbox, address, *command = sys.argv[1:]
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", b"link", 0x1001))
    with socket.socket() as control:
        for request, value in [(SIOCSIFADDR, address), (SIOCSIFNETMASK, "255.255.255.0")]:
            fcntl.ioctl(
                control, request, struct.pack("16sHH4s16x", b"link", socket.AF_INET, 0, socket.inet_aton(value))
            )
        for name in (b"link", b"lo"):
            fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", name, 1))
    socket.send_fds(socket.socket(fileno=int(outbox)), [address.encode()], [device])
    os.execv(command[0], command)
