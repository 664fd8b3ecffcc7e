"""Records a software RealSense through librealsense's own Python binding. Usage: make_bag.py FILE SECONDS RATE"""

import sys
import time

import numpy as np
import pyrealsense2 as rs

WIDTH, HEIGHT = 320, 240
D455_DISTORTION = [-0.0565, 0.0682, 0.00037, 0.00069, -0.0218]
SECONDS, RATE = map(int, sys.argv[2:])


def add_stream(sensor, kind, pixel_format, bytes_per_pixel, focal, distortion):
    stream = rs.video_stream()
    stream.type, stream.fmt, stream.bpp, stream.uid = kind, pixel_format, bytes_per_pixel, bytes_per_pixel
    stream.width, stream.height, stream.fps, stream.index = WIDTH, HEIGHT, 30, 0
    lens = rs.intrinsics()
    lens.width, lens.height, lens.fx, lens.fy, lens.ppx, lens.ppy = WIDTH, HEIGHT, focal, focal, 161, 118
    lens.model, lens.coeffs = rs.distortion.inverse_brown_conrady, distortion
    stream.intrinsics = lens
    return sensor.add_video_stream(stream).as_video_stream_profile()


def push(sensor, profile, pixels, number):
    frame = rs.software_video_frame()
    frame.bpp = pixels.nbytes // (WIDTH * HEIGHT)
    frame.stride, frame.profile, frame.pixels = WIDTH * frame.bpp, profile, pixels
    frame.timestamp, frame.domain, frame.frame_number = number * 1000 / RATE, rs.timestamp_domain.hardware_clock, number
    sensor.on_video_frame(frame)


device = rs.software_device()
device.register_info(rs.camera_info.serial_number, "424242")
colour_sensor, depth_sensor = device.add_sensor("RGB Camera"), device.add_sensor("Stereo Module")
colour = add_stream(colour_sensor, rs.stream.color, rs.format.rgb8, 3, 305, D455_DISTORTION)
depth = add_stream(depth_sensor, rs.stream.depth, rs.format.z16, 2, 192, [0] * 5)
depth_sensor.add_read_only_option(rs.option.depth_units, 0.0005)
recorder = rs.recorder(sys.argv[1], device)
for sensor, profile in [(colour_sensor, colour), (depth_sensor, depth)]:
    sensor.open(profile)
    sensor.start(lambda _: None)
began = time.monotonic()
for number in range(1, SECONDS * RATE + 1):
    # Red is fixed, and green counts the frames.
    push(colour_sensor, colour, np.full((HEIGHT, WIDTH, 3), (200, number % 256, 20), np.uint8), number)
    push(depth_sensor, depth, np.full((HEIGHT, WIDTH), 1500, np.uint16), number)
    time.sleep(max(0, began + number / RATE - time.monotonic()))
for sensor in (colour_sensor, depth_sensor):
    sensor.stop()
    sensor.close()
del recorder
