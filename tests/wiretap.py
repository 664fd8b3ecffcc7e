"""An slcan adapter between Chanter and `chanter emulate`, to watch the frames and to break the link."""

import json
import os
import pty
import queue
import select
import struct
import threading
import tty
from pathlib import Path

from harness import wait_for

LIMITS_DEG = [(-150, 150), (0, 180), (-170, 0), (-100, 100), (-70, 70), (-120, 120)]


class Wiretap:
    def __init__(self, emulator_path):
        self.host, self._terminal = pty.openpty()
        self.path = os.ttyname(self._terminal)
        tty.setraw(self._terminal)
        os.set_blocking(self.host, False)
        self.arm = os.open(emulator_path, os.O_RDWR | os.O_NOCTTY)
        self.sent, self.feedback = [], {}
        # Changes each line on its way from the arm.
        self.tamper = lambda line: line
        self._for_host = queue.SimpleQueue()
        self._open = True
        self._thread = threading.Thread(target=self._relay, daemon=True)
        self._thread.start()

    def unplug(self):
        if self._open:
            self._open = False
            self._thread.join()
            os.close(self.host)
            os.close(self._terminal)

    def _relay(self):
        partial = {self.host: b"", self.arm: b""}
        while self._open:
            for end in select.select(list(partial), [], [], 0.02)[0]:
                *lines, partial[end] = (partial[end] + os.read(end, 65536)).split(b"\r")
                frames = [(int(line[1:4], 16), bytes.fromhex(line[5:].decode())) for line in lines if line[:1] == b"t"]
                if end == self.host:
                    self.sent += frames
                    os.write(self.arm, b"".join(line + b"\r" for line in lines))
                else:
                    self.feedback.update(frames)
                    if select.select([], [self.host], [], 0)[1]:
                        others = [self._for_host.get() for _ in range(self._for_host.qsize())]
                        os.write(self.host, b"".join([*others, *(self.tamper(line + b"\r") for line in lines)]))

    def interject(self, frames):
        """As another node on the bus would: both the arm and the host hear these."""
        lines = "".join(f"t{id:03X}8{data.hex()}\r" for id, data in frames.items()).encode()
        os.write(self.arm, lines)
        self._for_host.put(lines)

    def targets(self):
        """Each whole joint target, in degrees."""
        pairs = [
            [struct.unpack(">ii", data) for id, data in self.sent if id == wanted] for wanted in (0x155, 0x156, 0x157)
        ]
        return [[angle / 1000 for pair in three for angle in pair] for three in zip(*pairs, strict=False)]

    def measured(self):
        return [angle / 1000 for id in (0x2A5, 0x2A6, 0x2A7) for angle in struct.unpack(">ii", self.feedback[id])]

    def wait_until_moving(self):
        wait_for(lambda: any(target[1] > 10 for target in self.targets()), "the arm to rise")

    def assert_nothing_dangerous_was_sent(self):
        assert {id for id, _ in self.sent} <= {0x151, 0x155, 0x156, 0x157, 0x159, 0x471, 0x472, 0x477, 0x4AF}
        assert all(data[0] <= 6 and data[1] == 2 for id, data in self.sent if id == 0x471)
        for target in self.targets():
            assert all(low <= angle <= high for angle, (low, high) in zip(target, LIMITS_DEG, strict=True))

    def assert_only_queries_were_sent(self):
        assert {id for id, _ in self.sent} <= {0x472, 0x477, 0x4AF}


class Terminal:
    """Runs the binary with a terminal of its own, as an operator would."""

    def __init__(self, start, *arguments):
        self._keys, terminal = pty.openpty()
        self.name = os.ttyname(terminal)

        def take_terminal():
            os.setsid()
            Path(self.name).open("rb").close()

        self.process = start(*arguments, stdin=terminal, stderr=terminal, preexec_fn=take_terminal)
        self.terminal, self.printed, self._unread = terminal, "", ""

    def expect(self, words):
        def has_appeared():
            if select.select([self._keys], [], [], 0)[0]:
                more = os.read(self._keys, 65536).decode(errors="replace")
                self.printed, self._unread = self.printed + more, self._unread + more
            return words in self._unread

        wait_for(has_appeared, f"{words!r}")
        self._unread = self._unread.partition(words)[2]

    def type(self, keys):
        os.write(self._keys, keys.encode())

    def answer(self, question, reply=""):
        self.expect(question)
        self.type(reply + "\n")

    def result(self):
        """What a successful command printed as JSON."""
        printed = self.process.communicate()[0]
        assert self.process.returncode == 0, self._unread + os.read(self._keys, 65536).decode(errors="replace")
        return json.loads(printed)
