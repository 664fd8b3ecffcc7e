"""Leader arms on pseudo-terminals, written from their protocols' descriptions. Each is a process of its own."""

import contextlib
import math
import multiprocessing
import os
import pty
import select
import struct
import time
import tty
from collections.abc import Callable, Sequence

# Six joints, rad, and the gripper from 0 to 1, at a time on the monotonic clock.
Motion = Callable[[float], Sequence[float]]
# A start bit, eight data bits and a stop bit at 1 Mbaud.
BYTE_SECONDS = 1e-5
# Where each axis is in the chain, its count when folded, and its direction: nothing is as one would guess.
SERVOS = [(3, 100, 1), (1, 4000, 1), (2, 2048, -1), (7, 3000, -1), (4, 10, 1), (5, 1500, -1), (6, 300, -1)]
GRIPPER_TRAVEL = 0.8


class Leader:
    """Holds `pose`, unless it is given a `motion`. While `silent` it sends nothing."""

    def __init__(self, pose: Sequence[float] = (0,) * 7, motion: Motion | None = None) -> None:
        context = multiprocessing.get_context("fork")
        self.pose, self.silent = context.Array("d", list(pose)), context.Value("b", False)
        self.unexpected = context.Value("i", 0)
        self.motion: Motion = motion or (lambda _: self.pose[:])
        self.port, self.terminal = pty.openpty()
        tty.setraw(self.terminal)
        self.path = os.ttyname(self.terminal)
        self.process = context.Process(target=self.run, daemon=True)
        self.process.start()

    def run(self) -> None:
        # Hardware does not wait for the host's other work.
        with contextlib.suppress(PermissionError):
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(75))
        self.serve()

    def serve(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        self.process.kill()
        self.process.join()
        os.close(self.port)
        os.close(self.terminal)


class PiperLeader(Leader):
    """A PiPER in the leader role, behind an slcan adapter. Its true rate is not known."""

    PERIOD = 0.005

    def frames(self, now: float) -> dict[int, bytes]:
        *joints, gripper = self.motion(now)
        angles = [round(math.degrees(angle) * 1000) for angle in joints]
        frames = {0x151: bytes([1, 1, 100, 0xAD, 0, 0, 0, 0])}
        frames |= {0x155 + pair: struct.pack(">ii", *angles[2 * pair : 2 * pair + 2]) for pair in range(3)}
        return frames | {0x159: struct.pack(">iHBB", round(gripper * 70_000), 1000, 1, 0)}

    def serve(self) -> None:
        os.set_blocking(self.port, False)
        while True:
            time.sleep(self.PERIOD - time.monotonic() % self.PERIOD)
            if select.select([self.port], [], [], 0)[0]:
                self.unexpected.value += os.read(self.port, 4096).count(b"t")
            frames = self.frames(time.monotonic() // self.PERIOD * self.PERIOD)
            if not self.silent.value:
                with contextlib.suppress(BlockingIOError):
                    os.write(self.port, "".join(f"t{id:03X}8{data.hex()}\r" for id, data in frames.items()).encode())


class ServoChain(Leader):
    """Answers sync reads of the position, as late as they would come over the wire."""

    def parse(self, request: bytes) -> bytes | None:
        """The IDs that a sync read of the position names."""
        raise NotImplementedError

    def reply(self, id: int, count: int) -> bytes:
        raise NotImplementedError

    def serve(self) -> None:
        while True:
            request, asked = os.read(self.port, 4096), time.monotonic()
            if (ids := self.parse(request)) is None:
                self.unexpected.value += 1
                continue
            *joints, gripper = self.motion(asked + len(request) * BYTE_SECONDS)
            angles = zip(SERVOS, [*joints, gripper * GRIPPER_TRAVEL], strict=True)
            counts = {id: (zero + sign * round(angle / math.tau * 4096)) for (id, zero, sign), angle in angles}
            replies = b"".join(self.reply(id, counts[id]) for id in ids if id in counts)
            time.sleep(max(0, asked + len(request + replies) * BYTE_SECONDS - time.monotonic()))
            if not self.silent.value:
                os.write(self.port, replies)


def crc_entry(byte: int) -> int:
    value = byte << 8
    for _ in range(8):
        value = (value << 1 ^ (0x8005 if value & 0x8000 else 0)) & 0xFFFF
    return value


CRC_TABLE = [crc_entry(byte) for byte in range(256)]


def with_crc(packet: bytes) -> bytes:
    crc = 0
    for byte in packet:
        crc = crc << 8 & 0xFFFF ^ CRC_TABLE[crc >> 8 ^ byte]
    return packet + struct.pack("<H", crc)


class Dynamixel(ServoChain):
    def parse(self, request: bytes) -> bytes | None:
        is_sync_read = request[:5] == b"\xff\xff\xfd\x00\xfe" and request[7:12] == b"\x82\x84\x00\x04\x00"
        return request[12:-2] if is_sync_read and request == with_crc(request[:-2]) else None

    def reply(self, id: int, count: int) -> bytes:
        body = struct.pack("<BBi", 0x55, 0, count).replace(b"\xff\xff\xfd", b"\xff\xff\xfd\xfd")
        return with_crc(struct.pack("<4sBH", b"\xff\xff\xfd\x00", id, len(body) + 2) + body)


class Feetech(ServoChain):
    def parse(self, request: bytes) -> bytes | None:
        is_sync_read = request[:3] == b"\xff\xff\xfe" and request[4:7] == bytes([0x82, 56, 2])
        return request[7:-1] if is_sync_read and sum(request[2:]) % 256 == 255 else None

    def reply(self, id: int, count: int) -> bytes:
        body = struct.pack("<BBBH", id, 4, 0, count % 4096)
        return b"\xff\xff" + body + bytes([~sum(body) % 256])


LEADERS = {"piper:slcan": PiperLeader, "dynamixel": Dynamixel, "feetech": Feetech}


def mapping(protocol: str) -> dict[str, object]:
    """What `chanter teleop --map` should find."""
    *joints, (id, closed, way) = SERVOS
    opened = closed + way * round(GRIPPER_TRAVEL / math.tau * 4096)
    return {
        "format": 1,
        "protocol": protocol,
        "joints": [{"id": id, "zero": zero, "reversed": sign < 0} for id, zero, sign in joints],
        "gripper": {"id": id, "closed": closed, "open": opened % 4096 if protocol == "feetech" else opened},
    }
