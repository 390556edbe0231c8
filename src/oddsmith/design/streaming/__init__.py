"""The design of data that are read in chunks. It equals that of the same data in memory."""
