"""Step 1, resolve: from the user's parameters to a frozen `Setup`."""
