package transport

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAddresses(t *testing.T) {
	for addr, want := range map[string]string{
		"host":                        "host:6379",
		"host:7000":                   "host:7000",
		"::1":                         "[::1]:6379",
		"[::1]":                       "[::1]:6379",
		"[::1]:7000":                  "[::1]:7000",
		"redis://user:p%2Fw@host/3":   "host:6379",
		"rediss://[::1]":              "[::1]:6379",
		"valkeys://host":              "host:6379",
		"unix://:pw@/run/redis.sock":  "/run/redis.sock",
		"unix:///run/redis.sock?db=2": "/run/redis.sock",
	} {
		got, err := ParseAddress(addr)
		if assert.NoError(t, err, addr) {
			assert.Equal(t, want, got.server.Addr, addr)
		}
	}
}

func TestDialDoesNotWaitForDNS(t *testing.T) {
	parsed, err := ParseAddress("127.0.0.1:1")
	require.NoError(t, err)
	client, ok := parsed.Dial(DialSettings{NodeTimeout: time.Second}).(*redis.Client)
	require.True(t, ok)
	defer client.Close()
	assert.Equal(t, maintnotifications.ModeDisabled, client.Options().MaintNotificationsConfig.Mode)
}

func TestAddressesOfClustersAndSentinels(t *testing.T) {
	got, err := ParseAddress("rediss+cluster://u:pw@a?addr=b:7000")
	require.NoError(t, err)
	assert.Equal(t, []string{"a:6379", "b:7000"}, got.cluster.Addrs)
	assert.Equal(t, "pw", got.cluster.Password)
	assert.NotNil(t, got.cluster.TLSConfig)

	got, err = ParseAddress("redis+sentinel://u:pw@a?master_name=main&addr=b:7000")
	require.NoError(t, err)
	o := got.sentinel
	assert.Equal(t, []string{"a:26379", "b:7000"}, o.SentinelAddrs)
	assert.Equal(t, []string{"main", "u", "pw", "pw"}, []string{o.MasterName, o.Username, o.Password, o.SentinelPassword})
}

func TestBadAddressesAreNamedWithoutTheirPassword(t *testing.T) {
	for addr, want := range map[string]string{
		"":                              "no host",
		":6379":                         "no host",
		"host:99999":                    "port 99999",
		"host:x":                        "host:x",
		"a:1,b:2":                       "a:1,b:2",
		"http://host":                   "http",
		"redis://:SECRET@host/x":        "redis://host/x",
		"redis://:SECRET@host:x":        "host:x",
		"redis://u:SECRET/SECRET@host":  "escape",
		"redis://u:123#SECRET@host":     "escape",
		"redis://u:123?SECRET@host":     "redis://***",
		"redis://u:SECRET%zz@host":      "escape",
		"redis://u:a@SECRET#b@host":     "escape",
		"redis://host?password=SECRET":  "query",
		"redis://host?password=@SECRET": "redis://",
		"redis://:SECRET":               "redis://",
		"redis://user:SECRET":           "redis://user",
		"u:SECRET@host:6379":            "host:6379",
		"redis:/u:SECRET@host":          "host",
		"host:6380,password=SECRET":     "key=value",
		"redis+sentinel://:SECRET@host": "master_name",
	} {
		_, err := ParseAddress(addr)
		if assert.ErrorContains(t, err, want, addr) {
			assert.NotContains(t, err.Error(), "SECRET")
		}
	}
}
