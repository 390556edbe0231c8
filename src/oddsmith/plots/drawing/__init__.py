"""Plots of numbers that were worked out elsewhere. Matplotlib is loaded only to draw one."""
