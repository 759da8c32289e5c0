package main

import "github.com/quorumlock/quorumlock/redlock"

// This file is left out of the build for a release that has no permits.
func init() {
	moreOptions["one of two"] = redlock.WithPermits(2)
	moreOptions["all of two"] = redlock.WithAllPermits(2)
}
