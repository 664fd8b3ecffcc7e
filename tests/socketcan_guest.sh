# What the virtual machine in test_socketcan.py does.
for module in can can-raw can-dev vcan sja1000 evdev uinput; do insmod /modules/$module.ko; done

on() { bus=$1; shift; chanter "$@" --set arm.bus=$bus --json; }
emulate() { chanter emulate --interface $1 >/dev/null 2>&1 & sleep 0.5; }

/bin/ip link add vcan0 type vcan
step down on vcan0 doctor /guest.toml
/bin/ip link set vcan0 up
step silent on vcan0 arm status
emulate vcan0
step doctor on vcan0 doctor /guest.toml

step run on vcan0 run /guest.toml --yes --out /first &
run=$!
wait_for_run /first
step second on vcan0 run /guest.toml --yes
step beside on vcan0 arm status
sleep 3
step stop chanter stop --json
wait $run
step held chanter arm status --json

# The left bumper is held with the left stick forward, and then let go.
mkfifo /pad
gamepad </pad &
exec 3>/pad
sleep 0.2
GILRS_DISABLE_UDEV=1 step gamepad chanter-full teleop /guest.toml --yes --episodes 1 --out /jogged --json \
    --set teleop.device=gamepad --set teleop.episode_seconds=2 --set teleop.reset_seconds=0 &
run=$!
# The kernel drops an event that changes nothing, and Chanter hears only those that come after it has started.
for try in $(seq 30); do
    [ -e /jogged/episode-00000.mcap ] || echo "1 310 0 3 1 0 1 310 1 3 1 -32767" >&3
    [ -e /jogged/episode-00000.mcap ] || sleep 0.1
done
[ -e /jogged/episode-00000.mcap ] || chanter stop
sleep 1
echo "1 310 0" >&3
wait $run
exec 3>&-
keep episode /jogged/episode-00000.mcap

step stopped_run on vcan0 run /guest.toml --yes --out /second &
run=$!
wait_for_run /second
step estop on vcan0 arm estop
wait $run
step reset on vcan0 arm reset --yes --supported
sleep 1
step park on vcan0 arm park --yes

step cut_run on vcan0 run /guest.toml --yes --out /third &
run=$!
wait_for_run /third
/bin/ip link set vcan0 down
wait $run

# Two emulated controllers on one bus: a real CAN driver, with a bitrate.
insmod /modules/kvaser_pci.ko
step ambiguous chanter arm status
/bin/ip link set can0 up type can bitrate 500000
step slow on can0 doctor /guest.toml
/bin/ip link set can0 down
for interface in can0 can1; do /bin/ip link set $interface up type can bitrate 1000000; done
step fast on can0 doctor /guest.toml
