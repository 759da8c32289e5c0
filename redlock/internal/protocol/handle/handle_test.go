package handle

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// These are what released versions write. They must open for ever: add to them, and never change them.
const (
	storedHandle1 = "redlock1.AAZjejXMOAAAAHUwABnJOGD4QAAAB29yZGVyOjcwMDAxMDIwMzA0MDUwNjA3MDgwOTBhMGIwYzBkMGUwZjp3ZWItMTo0Mos2u_M"
	storedHandle2 = "redlock2.AAZjejXMOAAAAHUwAmGHNJwAGck4YPhAAODsVjMAGck4YPhAAQAHb3JkZXI6NzAwMDEwMjAzMDQwNTA2MDcwODA5MGEwYjBjMGQwZTBmOndlYi0xOjQy4vzdpw"
)

func TestStoredHandlesOpen(t *testing.T) {
	want := Handle{Token: 1798226400000000, TTL: 30 * time.Second, Name: "order:7", Value: "000102030405060708090a0b0c0d0e0f:web-1:42"}
	first, second := want, want
	first.Expiry = 7258118400000000
	second.Deadlines = []Deadline{
		{StampSum(&script.Stamp{ID: "0123456789abcdef01234567"}), 7258118400000000},
		{StampSum(&script.Stamp{ID: "76543210fedcba9876543210"}), 7258118400000001},
	}
	for text, want := range map[string]Handle{storedHandle1: first, storedHandle2: second} {
		got, err := Parse(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.Equal(t, "web-1:42", got.Owner())
	}
	assert.Equal(t, storedHandle2, second.String())
}

func TestAnyDamageToAHandleIsSeen(t *testing.T) {
	for _, text := range []string{storedHandle1, storedHandle2} {
		for i := range len(text) {
			_, err := Parse(text[:i])
			require.Error(t, err, "cut at %d", i)
			_, err = Parse(text[:i] + string(text[i]^1) + text[i+1:])
			require.Error(t, err, "changed at %d", i)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{storedHandle1, storedHandle2} {
		whole, _ := handleEncoding.DecodeString(text[len(handlePrefix):])
		f.Add(text+"\n", whole[:len(whole)-crc32.Size])
		for size := range 40 {
			f.Add(text, whole[:size])
		}
	}
	f.Add(strings.Repeat("A", maxHandle+1), slices.Repeat([]byte{0xff}, 100))
	f.Fuzz(func(t *testing.T, text string, fields []byte) {
		// Random text seldom gets past the checksum, so random fields get a right one.
		summed := handleEncoding.EncodeToString(binary.BigEndian.AppendUint32(slices.Clip(fields), crc32.ChecksumIEEE(fields)))
		for _, text := range []string{text, handlePrefix + summed, firstHandlePrefix + summed} {
			h, err := Parse(text)
			if err != nil {
				continue
			}
			require.True(t, strings.HasSuffix(h.Value, h.Owner()))
			require.True(t, h.Token > 0 && h.Token < script.MaxToken)
			if strings.HasPrefix(text, handlePrefix) {
				// Base64 skips line breaks, which lets a handle be read from a file.
				require.Equal(t, strings.NewReplacer("\n", "", "\r", "").Replace(text), h.String())
			}
		}
	})
}
