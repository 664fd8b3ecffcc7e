"""Trains policies for Chanter, and exports checkpoints as its bundles."""
