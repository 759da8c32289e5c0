// Package sqlfence_test proves the SQL fencing recipe on real databases.
package sqlfence_test

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/quorumlock/quorumlock/cmd/redlock-demo/internal/sale/sqlfence"
	"github.com/quorumlock/quorumlock/failover/servers/mariadb"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// Real tokens are microseconds since 1970. A's lease has run out, and B holds the lock.
const (
	tokenA int64 = 1_800_000_000_000_001
	tokenB       = tokenA + 1
)

var row = sqlfence.Row{Table: "goods", ID: 1}

func TestSQLite(t *testing.T) {
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "db")+"?_pragma=synchronous(off)")
	require.NoError(t, err)
	defer db.Close()
	runCases(t, db)
}

func TestMariaDB(t *testing.T) {
	s, err := mariadb.Start(t.Context())
	testfleet.Require(t, err)
	defer s.Close()
	db, err := s.Open()
	require.NoError(t, err)
	defer db.Close()
	runCases(t, db)
}

// documented returns the statements under "Fencing a SQL row", without comments.
func documented(t *testing.T) []string {
	page, err := os.ReadFile("../../../../../docs/sale.md")
	require.NoError(t, err)
	block := regexp.MustCompile("(?s)## Fencing a SQL row\n.*?```sql\n(.*?)```").FindSubmatch(page)
	require.NotNil(t, block)
	code := regexp.MustCompile(`--.*`).ReplaceAllString(string(block[1]), "")
	var statements []string
	for statement := range strings.SplitSeq(strings.TrimSuffix(strings.TrimSpace(code), ";"), ";") {
		statements = append(statements, strings.TrimSpace(statement))
	}
	return statements
}

func TestDocsPrintTheStatementsOfTheCode(t *testing.T) {
	named := func(statement string, parameters ...string) string {
		for _, name := range parameters {
			statement = strings.Replace(statement, "?", name, 1)
		}
		return fmt.Sprintf(statement, row.Table)
	}
	assert.Equal(t, []string{
		named(sqlfence.RecordSQL, ":token", ":id", ":token"),
		named(sqlfence.ReadSQL, ":id"),
		named(sqlfence.WriteSQL, ":stock", ":id", ":token"),
	}, documented(t)[1:]) // runCases executes the first, which adds the column
}

func runCases(t *testing.T, db *sql.DB) {
	for name, test := range map[string]func(*testing.T, shop){
		"checking on write alone loses an update": checkingOnWriteAloneLosesAnUpdate,
		"the recipe loses none":                   recipeLosesNoUpdate,
		"a lower token cannot read":               lowerTokenCannotRead,
		"a token must read before it writes":      tokenMustReadFirst,
		"a holder may repeat itself":              holderMayRepeatItself,
		"a missing row is not a refusal":          missingRowIsNoRefusal,
	} {
		t.Run(name, func(t *testing.T) {
			s := shop{t, db}
			s.exec("DROP TABLE IF EXISTS goods")
			s.exec("CREATE TABLE goods (id INT PRIMARY KEY, stock INT NOT NULL)")
			s.exec("INSERT INTO goods VALUES (1, 10)")
			s.exec(documented(t)[0])
			test(t, s)
		})
	}
}

// Both holders read 10 and sell one. The stale write comes first, so its token
// is still the highest that the row has seen.
func checkingOnWriteAloneLosesAnUpdate(t *testing.T, s shop) {
	const write = "UPDATE goods SET stock = ?, fence = ? WHERE id = 1 AND fence <= ?"
	seenByA, seenByB := s.stock(), s.stock()
	sold := s.exec(write, seenByA-1, tokenA, tokenA) + s.exec(write, seenByB-1, tokenB, tokenB)
	assert.EqualValues(t, 2, sold)
	assert.Equal(t, 9, s.stock(), "two were sold and one was taken off")
}

// The same order of events.
func recipeLosesNoUpdate(t *testing.T, s shop) {
	seenByA, seenByB := s.read(tokenA), s.read(tokenB)
	require.ErrorIs(t, s.write(tokenA, seenByA-1), sqlfence.ErrFenced)
	assert.Equal(t, 10, s.stock())
	require.NoError(t, s.write(tokenB, seenByB-1))
	require.ErrorIs(t, s.write(tokenA, seenByA-1), sqlfence.ErrFenced)

	again := tokenB + 1 // A takes the lock anew
	require.NoError(t, s.write(again, s.read(again)-1))
	assert.Equal(t, 8, s.stock())
}

func lowerTokenCannotRead(t *testing.T, s shop) {
	s.read(tokenB)
	_, err := row.Read(t.Context(), s.db, tokenA)
	require.ErrorIs(t, err, sqlfence.ErrFenced)
	assert.NoError(t, s.write(tokenB, 9), "the refused read must not lower the fence")
}

func tokenMustReadFirst(t *testing.T, s shop) {
	s.read(tokenA)
	assert.ErrorIs(t, s.write(tokenB, 9), sqlfence.ErrFenced)
}

func holderMayRepeatItself(t *testing.T, s shop) {
	for range 2 {
		assert.NoError(t, s.write(tokenA, s.read(tokenA)))
	}
}

func missingRowIsNoRefusal(t *testing.T, s shop) {
	_, err := sqlfence.Row{Table: row.Table, ID: 2}.Read(t.Context(), s.db, tokenA)
	assert.ErrorIs(t, err, sql.ErrNoRows)
}

type shop struct {
	t  *testing.T
	db *sql.DB
}

func (s shop) exec(statement string, args ...any) (matched int64) {
	result, err := s.db.ExecContext(s.t.Context(), statement, args...)
	require.NoError(s.t, err)
	matched, err = result.RowsAffected()
	require.NoError(s.t, err)
	return matched
}

func (s shop) stock() (stock int) {
	require.NoError(s.t, s.db.QueryRowContext(s.t.Context(), "SELECT stock FROM goods").Scan(&stock))
	return stock
}

func (s shop) read(token int64) int {
	stock, err := row.Read(s.t.Context(), s.db, token)
	require.NoError(s.t, err)
	return stock
}

func (s shop) write(token int64, stock int) error {
	return row.Write(s.t.Context(), s.db, token, stock)
}
