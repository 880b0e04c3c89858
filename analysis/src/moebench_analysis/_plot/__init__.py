"""The figures and the page of `moebench-plot`. Each kind of figure has a module."""
