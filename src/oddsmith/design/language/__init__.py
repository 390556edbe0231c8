"""The values of a formula's expressions: its operators and functions, run on columns."""
