"""Fit TSAR's settings to one model, on problems with known answers."""

from telemath.calibrate.record import Calibration, Trial
from telemath.calibrate.search import calibrate

__all__ = ["Calibration", "Trial", "calibrate"]
