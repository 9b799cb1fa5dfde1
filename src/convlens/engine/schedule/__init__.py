"""From a list of kernel calls to a program that threads share."""
