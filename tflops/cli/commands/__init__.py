"""A module for each command, with a function of its name. Only the one that runs is loaded."""

COMMANDS = ("show", "init", "update", "check", "diff", "scan", "sweep", "savings", "ops")
# The options of `show` and `scan` that take no value. They are listed here so that the command can
# be chosen before either is loaded.
SWITCHES = (
    "--wide",
    "--measure",
    "--rescale",
    "--zeros",
    "--reverse",
    "--allow-incomplete",
    "--help",
    "-h",
)
