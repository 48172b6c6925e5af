"""The mathematics of roughness grades: the scale, calibrated answers, and which frames may be graded."""
