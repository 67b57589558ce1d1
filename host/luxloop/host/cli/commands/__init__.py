"""One module for each command. Its ``run`` takes the options that `interface` declares."""
