"""Cost models: fitting, readers, calibration and the planner."""
