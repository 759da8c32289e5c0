package docs_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

var (
	fencedBlock = regexp.MustCompile("(?ms)^```.*?^```$")
	// What a translation may change in a listing: comments, and the course's language.
	translatable = regexp.MustCompile(`(?m) *(#|//) .*$| --lang zh`)
	figure       = regexp.MustCompile(`\d[\d,.]*\d%?|\d%?`)
)

func listings(t *testing.T, path string) []string {
	return fencedBlock.FindAllString(translatable.ReplaceAllString(readFile(t, path), ""), -1)
}

// figures are sorted, since the languages put a sentence in different orders.
func figures(p page) []string {
	return slices.Sorted(slices.Values(figure.FindAllString(p.prose, -1)))
}

// pagesLinked leaves out the headings of the README itself, and takes an edition for its original.
func pagesLinked(p page) (targets []string) {
	for _, link := range p.links() {
		if !strings.HasPrefix(link, "#") {
			targets = append(targets, strings.Replace(link, ".zh-CN", "", 1))
		}
	}
	return targets
}

func TestBothReadmesHaveTheSameCommandsFiguresAndLinks(t *testing.T) {
	english, chinese := readPage(t, englishReadme), readPage(t, chineseReadme)
	assert.NotEmpty(t, listings(t, englishReadme))
	assert.Equal(t, listings(t, englishReadme), listings(t, chineseReadme))
	assert.NotEmpty(t, figures(english))
	assert.Equal(t, figures(english), figures(chinese))
	assert.Equal(t, pagesLinked(english), pagesLinked(chinese))
}
