"""The command line: parse a request, call a workflow, show the result."""
