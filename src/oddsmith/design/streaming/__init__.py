"""The design of data that are read a part at a time. It gives what the whole data would."""
