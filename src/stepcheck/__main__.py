"""`python -m stepcheck`."""

from stepcheck.cli.main import main

main()
