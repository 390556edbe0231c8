"""Delimited text and sheets: from bytes to cells, to a table with a header, to typed columns."""
