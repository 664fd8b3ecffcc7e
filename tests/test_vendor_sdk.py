"""The unmodified vendor SDK, against `chanter emulate`."""

import numpy as np
import pytest
from harness import wait_for
from piper_sdk import C_PiperForwardKinematics, C_PiperInterface_V2

TARGET = [20_000, 70_000, -60_000, 10_000, 40_000, -30_000]
# What gravity puts on joint 3 there, from the masses in the vendor's URDF, N·m.
ELBOW_LOAD = 4.48


def joints(arm):
    state = arm.GetArmJointMsgs().joint_state
    return np.array([getattr(state, f"joint_{number}") for number in range(1, 7)])


def test_the_sdk_enables_moves_reads_and_drops_the_emulated_arm(emulator):
    arm = C_PiperInterface_V2(can_name=emulator.path, judge_flag=False, can_auto_init=False)
    arm.CreateCanBus(can_name=emulator.path, bustype="slcan", expected_bitrate=1_000_000, judge_flag=False)
    arm.ConnectPort()
    try:
        wait_for(arm.EnablePiper, "the motors")
        wait_for(lambda: arm.GetArmGripperMsgs().gripper_state.foc_status.driver_enable_status, "joint 7's gripper")
        wait_for(lambda: arm.GetPiperFirmwareVersion() == "S-V1.8-2", "the version")

        arm.MotionCtrl_2(0x01, 0x01, 50, 0x00)
        arm.JointCtrl(*TARGET)
        arm.GripperCtrl(45_000, 1000, 0x01, 0)
        wait_for(lambda: abs(joints(arm) - TARGET).max() < 150, "the joints")
        wait_for(lambda: arm.GetArmGripperMsgs().gripper_state.grippers_angle == 45_000, "the gripper")
        wait_for(lambda: arm.GetArmStatus().arm_status.motion_status == 0, "rest")

        pose = arm.GetArmEndPoseMsgs().end_pose
        reported = np.array([pose.X_axis, pose.Y_axis, pose.Z_axis, pose.RX_axis, pose.RY_axis, pose.RZ_axis]) / 1000
        assert reported == pytest.approx(C_PiperForwardKinematics().CalFK(np.radians(joints(arm) / 1000))[-1], abs=0.2)
        arm.SearchMotorMaxAngleSpdAccLimit(3, 0x01)
        limits = arm.GetCurrentMotorAngleLimitMaxVel().current_motor_angle_limit_max_vel
        wait_for(lambda: limits.motor_num == 3, "joint 3's limits")
        assert (limits.min_angle_limit, limits.max_angle_limit, limits.max_joint_spd) == (-1700, 0, 300)

        # The SDK's effort is in mN·m, and its notes say to take four times that for joints 1 to 3 of this firmware.
        motors = arm.GetArmHighSpdInfoMsgs()
        assert 4 * motors.motor_3.effort / 1000 == pytest.approx(-ELBOW_LOAD, rel=0.01) and motors.motor_1.effort == 0

        arm.DisablePiper()
        wait_for(lambda: arm.GetArmEndPoseMsgs().end_pose.Z_axis / 1000 < reported[2] - 100, "the fall")
        assert not any(arm.GetArmEnableStatus())
    finally:
        arm.DisconnectPort()
