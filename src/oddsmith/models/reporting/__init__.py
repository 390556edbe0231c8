"""What goes into a fit's report: its findings in words, its tables, and how it was made."""
