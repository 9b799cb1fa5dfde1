"""One module for each suite. ../README.md says how to add one."""
