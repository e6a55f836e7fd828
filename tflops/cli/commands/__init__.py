"""A module for each command, with a function of its name. Only the one that runs is loaded."""

COMMANDS = ("show", "init", "check", "diff", "scan", "sweep", "ops")
