package recipes

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/quorumlock/quorumlock/redlock/redlocktest"
)

func TestSubmitForm(t *testing.T) {
	fleet := redlocktest.New(t)
	locker := fleet.Locker()
	submit := func(save func(context.Context) error) int {
		reply, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", nil)
		request.SetPathValue("id", "7")
		submitForm(locker, save)(reply, request)
		return reply.Code
	}
	saves := func(context.Context) error { return nil }
	assert.Equal(t, http.StatusOK, submit(saves))

	release := fleet.Hold("form:7") // somebody else has the lock
	assert.Equal(t, http.StatusTooManyRequests, submit(saves))
	release()

	losesTheLock := func(ctx context.Context) error {
		fleet.Lose("form:7")
		return ctx.Err()
	}
	assert.Equal(t, http.StatusInternalServerError, submit(losesTheLock))

	fleet.Down()
	assert.Equal(t, http.StatusServiceUnavailable, submit(saves))
}
