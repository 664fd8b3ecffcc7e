# What the virtual machine in test_webcam.py does.
for module in mc videodev v4l2-dv-timings v4l2-tpg rc-core cec videobuf2-common videobuf2-v4l2 videobuf2-memops \
    videobuf2-vmalloc videobuf2-dma-contig; do insmod /modules/$module.ko; done
step none chanter cameras --json

# Two webcams, video0 and video2. Each has a second device for its metadata, as a USB webcam has.
insmod /modules/vivid.ko n_devs=2 node_types=0x20001,0x20001 num_inputs=1,1 input_types=0,0
control() { v4l2-ctl --device /dev/video$1 --set-ctrl $2; }
# Plain colour bars, without the text that is usually drawn over them.
for number in 0 2; do control $number osd_text_mode=2; done
mkdir -p /dev/v4l/by-id /dev/v4l/by-path
ln -s ../../video0 /dev/v4l/by-id/usb-Webcam-video-index0
ln -s ../../video0 /dev/v4l/by-path/port1-video-index0
ln -s ../../video2 /dev/v4l/by-path/port2-video-index0
doctor() { chanter doctor /guest.toml --json "$@"; }

step listed chanter cameras --out /seen
keep snapshot /seen/camera1.png
{ echo 'arm.bus = "sim"'; echo 'network.listen = "off"'; cat /listed.out; } >/pasted.toml
step pasted chanter doctor /pasted.toml --json

step wrong_size doctor --set cameras.overhead.width=333 --set cameras.wrist.source=v4l2:/dev/video1
step no_camera doctor --set cameras.overhead.source=v4l2:/dev/video9 --set cameras.wrist.source=v4l2:/dev/null
step same_camera doctor --set cameras.wrist.source=v4l2:/dev/video0
v4l2-ctl --device /dev/video2 --stream-mmap 2>/dev/null &
other=$!
sleep 0.2
step busy doctor --set cameras.overhead.exposure_ms=10
kill $other

# The second camera gives no frames at first, which keeps the start-up waiting. Meanwhile the first is unplugged, and
# comes back as soon as Chanter has closed it.
control 2 percentage_of_dropped_buffers=100
step returned chanter run /guest.toml --seconds 0.5 --out /returned --json &
run=$!
wait_for_failure() { for try in $(seq 100); do grep -q "\"$1\": its frames" /returned.out || sleep 0.1; done; }
wait_for_failure wrist
control 0 disconnect=1
wait_for_failure overhead
control 2 percentage_of_dropped_buffers=0
wait $run
keep episode /returned/episode.mcap

step unplugged chanter run /guest.toml --out /unplugged --json &
run=$!
wait_for_run /unplugged
control 2 disconnect=1
wait $run

# Now the two are of one model.
echo Webcam >/name
for number in 0 2; do mount --bind /name /sys/class/video4linux/video$number/name; done
step twins chanter cameras --json

mkdir /etc
echo 'user:x:1000:1000::/:/busybox/sh' >/etc/passwd
chmod 755 /
step forbidden su user -c '/bin/chanter cameras --json'
