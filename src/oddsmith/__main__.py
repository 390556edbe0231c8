"""`python -m oddsmith`."""

from oddsmith.cli import main

main()
