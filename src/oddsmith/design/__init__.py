"""From a formula and data to a design matrix. Start at `prepare`, or at `new_data`."""
