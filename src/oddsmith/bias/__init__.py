"""Sensitivity to confounding, non-collapsibility and misspecification."""
