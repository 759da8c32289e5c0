package course

// Levels returns the course, in order. Each level's fix leaves the next one's problem open.
func Levels() []Level {
	levels := []Level{
		exclude, expire, setAndExpire, releaseOwn, releaseInOneStep, countTime, renew, renewOwn,
		majority, cleanUp, restart, fencing,
	}
	for i := range levels {
		levels[i].Number = i + 1
	}
	return levels
}
