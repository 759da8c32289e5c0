package main

// Here stdin always blocks, its end shows only to a read, and a console has no background.

func awaitStdin() {}

func stdinHasHungUp() bool { return false }

func stdinIsInBackground() bool { return false }
