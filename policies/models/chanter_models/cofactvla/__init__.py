"""pi0.5 and CofactVLA: reading LeRobot checkpoints, training small models, and writing bundles."""
