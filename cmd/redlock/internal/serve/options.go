package serve

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/redlock"
)

// lockOptions reads pairs such as "TTL 5000", of the allowed kinds. It leaves their ranges to the locker.
func lockOptions(words []string, allowed ...string) ([]redlock.LockOption, error) {
	opts := []redlock.LockOption{redlock.WithMaxWait(0)}
	var seen []string
	for pair := range slices.Chunk(words, 2) {
		kind := strings.ToUpper(pair[0])
		switch {
		case !slices.Contains(allowed, kind):
			return nil, fmt.Errorf("unknown option %.32q; the options are %s", pair[0], strings.Join(allowed, ", "))
		case slices.Contains(seen, kind):
			return nil, fmt.Errorf("%s is given twice", kind)
		case len(pair) < 2:
			return nil, fmt.Errorf("%s needs a number", kind)
		}
		seen = append(seen, kind)
		opt, err := lockOption(kind, pair[1])
		if err != nil {
			return nil, err
		}
		opts = append(opts, opt)
	}
	return opts, nil
}

func lockOption(kind, value string) (redlock.LockOption, error) {
	switch kind {
	case "TTL":
		ttl, err := milliseconds(kind, value)
		return redlock.WithTTL(ttl), err
	case "WAIT":
		wait, err := milliseconds(kind, value)
		return redlock.WithMaxWait(wait), err
	default:
		permits, err := wholeNumber(kind, value, math.MaxInt32)
		return redlock.WithPermits(int(permits)), err
	}
}

func milliseconds(kind, value string) (time.Duration, error) {
	const longest = math.MaxInt64 / int64(time.Millisecond)
	ms, err := wholeNumber(kind, value, longest)
	return time.Duration(ms) * time.Millisecond, err
}

func wholeNumber(kind, value string, limit int64) (int64, error) {
	n, err := strconv.ParseInt(value, 10, 64)
	if err != nil || n < 0 || n > limit {
		return 0, fmt.Errorf("%s %.32q is not a whole number from 0 to %d", kind, value, limit)
	}
	return n, nil
}
