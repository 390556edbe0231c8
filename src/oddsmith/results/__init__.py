"""Tables, summaries and other result types, with their output formats."""
