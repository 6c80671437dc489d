"""Every public name and command, timed cold and warm, at the usual size and at ten times it."""
