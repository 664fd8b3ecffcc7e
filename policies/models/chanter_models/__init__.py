"""Trains policies for Chanter, and exports checkpoints as its bundles."""

import os

# The exporter's dependencies load ONNX Runtime if it is installed, and its telemetry is on by default.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
