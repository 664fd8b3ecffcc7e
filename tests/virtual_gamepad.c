// A gamepad made by the kernel's uinput, for socketcan_guest.sh. Each line of input is an event: type, code, value.
#include <fcntl.h>
#include <linux/uinput.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    int pad = open("/dev/uinput", O_WRONLY);
    ioctl(pad, UI_SET_EVBIT, EV_KEY);
    ioctl(pad, UI_SET_EVBIT, EV_ABS);
    for (int button = BTN_SOUTH; button <= BTN_THUMBR; button++) ioctl(pad, UI_SET_KEYBIT, button);
    for (int axis = ABS_X; axis <= ABS_RZ; axis++)
        ioctl(pad, UI_ABS_SETUP, &(struct uinput_abs_setup){axis, {.minimum = -32767, .maximum = 32767}});
    ioctl(pad, UI_DEV_SETUP, &(struct uinput_setup){.id = {BUS_VIRTUAL}, .name = "virtual gamepad"});
    if (ioctl(pad, UI_DEV_CREATE)) return 1;
    struct input_event events[2] = {0};
    while (scanf("%hu %hu %d", &events[0].type, &events[0].code, &events[0].value) == 3)
        if (write(pad, events, sizeof events) < 0) return 1;
}
