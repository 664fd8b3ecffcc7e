#!/bin/busybox sh
# The first process of the virtual machine in guest.py. `step` and `keep` each print one line for that to read.
/bin/busybox --install -s /busybox
export PATH=/bin:/busybox HOME=/
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs dev /dev
ip link set lo up

step() {
    name=$1; shift
    "$@" >/$name.out 2>&1
    echo "STEP $name $? $(base64 -w0 /$name.out)"
}
keep() { echo "FILE $1 $(base64 -w0 $2)"; }
wait_for_run() { until [ -e $1/episode.mcap ]; do sleep 0.1; done; }

. /script.sh
poweroff -f
