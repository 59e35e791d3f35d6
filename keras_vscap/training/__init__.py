"""Objectives, schedules and callbacks for `model.fit`."""

SAMPLES = 8  # for each image in SCST
