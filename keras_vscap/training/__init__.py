"""Objectives, schedules and callbacks for `model.fit`."""
