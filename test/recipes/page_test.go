package recipes

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	anyListing = regexp.MustCompile("(?m)^```(go|php|python|ini)$")
	// A listing stands under a link to its file.
	linkedListing = regexp.MustCompile("(?s)\\(\\.\\./test/recipes/([\\w.]+)\\):\n\n```(?:go|php|python|ini)\n(.*?)```\n")
	goHeader      = regexp.MustCompile(`(?s)^package recipes\n\nimport \(.*?\)\n\n`)
)

func TestThePageShowsThisCode(t *testing.T) {
	page, err := os.ReadFile("../../docs/recipes.md")
	require.NoError(t, err)
	listings := linkedListing.FindAllStringSubmatch(string(page), -1)
	assert.Len(t, listings, len(anyListing.FindAll(page, -1)), "every listing has a file")

	var shown []string
	for _, listing := range listings {
		file, code := listing[1], listing[2]
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.Equal(t, goHeader.ReplaceAllString(string(source), ""), code, file)
		shown = append(shown, file)
	}
	files, err := filepath.Glob("*.go")
	require.NoError(t, err)
	files = slices.DeleteFunc(files, func(f string) bool { return f == "doc.go" || strings.HasSuffix(f, "_test.go") })
	assert.Subset(t, shown, append(files, "lock.php", "hold.php", "hold.py", "worker.service", "unit_test.go"), "every file has a listing")
}
